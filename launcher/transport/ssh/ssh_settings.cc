#include "launcher/transport/ssh/ssh_settings.h"

#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "launcher/protocol/account.h"

namespace hvdrun::transport {
namespace {

constexpr std::string_view kImplemented =
    " addressfamily ciphers connecttimeout globalknownhostsfile hashknownhosts host"
    " hostkeyalgorithms hostkeyalias hostname identitiesonly identityfile kexalgorithms macs port"
    " preferredauthentications pubkeyacceptedalgorithms rekeylimit requiredrsasize"
    " stricthostkeychecking user userknownhostsfile ";

// These concern interactive use, a step that `ssh -G` has taken already, or a method that libssh
// is never asked to use: passwords, Kerberos, host-based logins and host certificates.
constexpr std::string_view kIrrelevant =
    " addkeystoagent batchmode canonicaldomains canonicalizefallbacklocal canonicalizemaxdots"
    " canonicalizepermittedcnames casignaturealgorithms challengeresponseauthentication"
    " clearallforwardings compression controlpersist dynamicforward escapechar"
    " exitonforwardfailure fingerprinthash forwardx11 forwardx11timeout forwardx11trusted"
    " gssapiauthentication gssapikexalgorithms hostbasedacceptedalgorithms hostbasedkeytypes"
    " hostbasedauthentication ignoreunknown kbdinteractiveauthentication localcommand"
    " localforward loglevel"
    " numberofpasswordprompts passwordauthentication permitlocalcommand remotecommand"
    " remoteforward requesttty sendenv serveralivecountmax serveraliveinterval tcpkeepalive"
    " updatehostkeys usekeychain visualhostkey xauthlocation ";

// Only ssh has these features, but they restrict nothing, so libssh may go on where ssh is missing.
constexpr std::string_view kConveniences =
    " certificatefile connectionattempts controlmaster controlpath forwardagent"
    " gssapidelegatecredentials ipqos setenv ";

bool listed(std::string_view list, const std::string& keyword) {
  return contains(list, " " + keyword + " ");
}

std::vector<std::string> values_of(const HostConfig& config, const std::string& keyword) {
  const auto found = config.find(keyword);
  return found == config.end() ? std::vector<std::string>() : found->second;
}

std::string value_of(const HostConfig& config, const std::string& keyword) {
  const auto values = values_of(config, keyword);
  return values.empty() ? "" : values.front();
}

/// Turns values into settings. A value that it cannot be sure of requires the ssh program.
class Reader {
 public:
  Reader(const Destination& destination, const HostConfig& config, const HostConfig& defaults)
      : destination_(destination), config_(config), defaults_(defaults) {}

  SshSettings read(const Options& options) {
    read_address(options);
    read_algorithms();
    read_user_keys(options);
    read_host_keys();
    for (const auto& [keyword, values] : config_) {
      if (!is_set(keyword) || listed(kImplemented, keyword) || listed(kIrrelevant, keyword))
        continue;
      if (!listed(kConveniences, keyword)) settings_.require_program(keyword);
      if (settings_.wants_program.empty()) settings_.wants_program = keyword;
    }
    return settings_;
  }

 private:
  void read_address(const Options& options) {
    settings_.host_name = text("hostname");
    settings_.redirected = lower(settings_.host_name) != lower(destination_.host) ||
                           is_set("proxyjump") || is_set("proxycommand");
    settings_.port = static_cast<int>(number("port", text("port"), UINT16_MAX));
    if (text("addressfamily") == "inet") settings_.family = AF_INET;
    if (text("addressfamily") == "inet6") settings_.family = AF_INET6;
    settings_.user = text("user");
    const std::chrono::seconds timeout(number("connecttimeout", text("connecttimeout"), INT_MAX));
    settings_.timeout = timeout.count() > 0 ? timeout : options.connect_timeout;
  }

  void read_algorithms() {
    settings_.key_exchanges = text("kexalgorithms");
    settings_.macs = text("macs");
    settings_.host_key_algorithms = text("hostkeyalgorithms");
    settings_.user_key_algorithms = text("pubkeyacceptedalgorithms");
    // sshd has no fast code for ChaCha20, ssh's first choice, which would limit the ranks' output.
    auto ciphers = split_copy(text("ciphers"), ",");
    if (!is_set("ciphers")) {
      std::ranges::stable_partition(ciphers,
                                    [](const auto& name) { return contains(name, "gcm"); });
    }
    settings_.ciphers = join(ciphers, ",");
    if (is_set("requiredrsasize")) {
      settings_.min_rsa_bits =
          static_cast<int>(number("requiredrsasize", text("requiredrsasize"), INT_MAX));
    }
    auto limits = split_copy(text("rekeylimit"), " ");
    limits.resize(2, "0");
    settings_.rekey_bytes = number("rekeylimit", limits[0], INT64_MAX);
    settings_.rekey_seconds = number("rekeylimit", limits[1], INT_MAX / 1000);
  }

  void read_user_keys(const Options& options) {
    auto& chosen = settings_.chosen_keys;
    if (!options.ssh_identity_file.empty()) chosen.push_back(options.ssh_identity_file);
    if (is_set("identityfile")) {
      for (const auto& path : values_of(config_, "identityfile")) {
        if (path != "none") chosen.push_back(expand("identityfile", path));
      }
    } else if (chosen.empty()) {
      for (const char* name : {"id_ed25519", "id_ecdsa", "id_rsa"}) {
        settings_.default_keys.push_back(local_account().home + "/.ssh/" + name);
      }
    }
    settings_.use_agent = !is_on("identitiesonly");
    const std::string methods = "preferredauthentications";
    if (is_set(methods) && !contains(text(methods), "publickey"))
      settings_.require_program(methods);
  }

  void read_host_keys() {
    settings_.policy = host_key_policy(config_);
    settings_.key_alias = lower(text("hostkeyalias"));
    settings_.hash_new_keys = is_on("hashknownhosts");
    auto& files = settings_.known_hosts_files;
    for (const std::string keyword : {"userknownhostsfile", "globalknownhostsfile"}) {
      const auto paths = split_copy(text(keyword), " ");
      for (const auto& path : paths) {
        if (path != "none") files.push_back(expand(keyword, path));
        // ssh prints no quotes, so a relative path may be the rest of a path with a space.
        if (paths.size() > 1 && !files.empty() && !files.back().starts_with('/')) {
          settings_.require_program(keyword);
        }
      }
      if (keyword.starts_with("user") && !files.empty()) settings_.file_for_new_keys = files[0];
    }
  }

  [[nodiscard]] std::string text(const std::string& keyword) const {
    return value_of(config_, keyword);
  }
  [[nodiscard]] bool is_set(const std::string& keyword) const {
    return values_of(config_, keyword) != values_of(defaults_, keyword);
  }
  [[nodiscard]] bool is_on(const std::string& keyword) const {
    return lower(text(keyword)) == "yes" || lower(text(keyword)) == "true";
  }

  int64_t number(const std::string& keyword, const std::string& word, int64_t most) {
    if (word.empty() || word == "none") return 0;
    const int64_t value = parse_integer(word).value_or(-1);
    if (value >= 0 && value <= most) return value;
    settings_.require_program(keyword);
    return 0;
  }

  /// Fills in a path's tilde and tokens, which `ssh -G` leaves as they are for some keywords.
  std::string expand(const std::string& keyword, std::string path) {
    const std::map<char, std::string> tokens = {{'%', "%"},
                                                {'d', local_account().home},
                                                {'h', settings_.host_name},
                                                {'n', destination_.host},
                                                {'p', std::to_string(settings_.port)},
                                                {'r', settings_.user},
                                                {'u', local_account().name}};
    if (path.starts_with("~/")) path.replace(0, 1, "%d");
    if (path.starts_with('~') || contains(path, "${")) settings_.require_program(keyword);
    std::string result;
    for (size_t i = 0; i < path.size(); ++i) {
      if (path[i] != '%') {
        result += path[i];
      } else if (const auto token = tokens.find(path[++i]); token != tokens.end()) {
        result += token->second;
      } else {
        settings_.require_program(keyword);
      }
    }
    return result;
  }

  const Destination& destination_;
  const HostConfig& config_;
  const HostConfig& defaults_;
  SshSettings settings_;
};

}  // namespace

HostConfig parse_host_config(std::string_view text) {
  HostConfig config;
  for (const std::string_view line : split(text, "\n")) {
    const size_t space = std::min(line.find(' '), line.size());
    std::string keyword = lower(line.substr(0, space));
    if (keyword == "pubkeyacceptedkeytypes") keyword = "pubkeyacceptedalgorithms";  // Before 8.5.
    config[keyword].emplace_back(trim(line.substr(space)));
  }
  return config;
}

std::string read_ssh_file(const std::string& path) {
  auto text = read_file(path);
  if (text) return std::move(*text);
  if (errno == ENOENT || errno == ENOTDIR || errno == EISDIR || errno == EACCES) return "";
  throw_errno("cannot read " + path);
}

HostKeyPolicy host_key_policy(const HostConfig& config) {
  const std::string value = lower(value_of(config, "stricthostkeychecking"));
  if (value == "no" || value == "off" || value == "false") return HostKeyPolicy::kAcceptAny;
  // "ask" refuses a new key, since hvdrun never prompts.
  return value == "accept-new" ? HostKeyPolicy::kAcceptNew : HostKeyPolicy::kKnownOnly;
}

SshSettings make_ssh_settings(const Destination& destination, const Options& options,
                              const HostConfig& config, const HostConfig& defaults) {
  return Reader(destination, config, defaults).read(options);
}

}  // namespace hvdrun::transport
