#include "launcher/transport/ssh/ssh_settings.h"

#include <sys/socket.h>

#include <charconv>
#include "base/text.h"

namespace hvdrun::transport {
namespace {

constexpr std::string_view kImplemented =
    " addressfamily connecttimeout globalknownhostsfile hashknownhosts hostkeyalias hostname"
    " identitiesonly identityfile port stricthostkeychecking user userknownhostsfile ";

// These concern interactive use, or other ways to log in, which ssh tries if our keys fail.
constexpr std::string_view kHarmless =
    " addkeystoagent batchmode challengeresponseauthentication checkhostip clearallforwardings"
    " compression controlpersist dynamicforward escapechar exitonforwardfailure forwardx11"
    " forwardx11trusted gssapiauthentication ignoreunknown kbdinteractiveauthentication"
    " localcommand localforward loglevel numberofpasswordprompts passwordauthentication"
    " permitlocalcommand remotecommand remoteforward requesttty sendenv serveralivecountmax"
    " serveraliveinterval tcpkeepalive updatehostkeys usekeychain visualhostkey xauthlocation ";

constexpr std::string_view kVital =
    " canonicalizehostname knownhostscommand proxycommand proxyjump revokedhostkeys ";

bool listed(std::string_view list, const std::string& key) {
  return contains(list, " " + key + " ");
}

class Reader {
 public:
  Reader(const Destination& destination, const HostConfig& config, const Account& account,
         SshSettings& settings)
      : destination_(destination), config_(config), account_(account), settings_(settings) {}

  [[nodiscard]] std::string word(const std::string& key) const {
    return lower(config_.get(key).value_or(""));
  }
  [[nodiscard]] bool is_on(const std::string& key) const {
    return word(key) == "yes" || word(key) == "true";
  }

  /// 0 if absent.
  int number(const std::string& key) {
    const std::string text = word(key);
    int value = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
    if (end == text.data() + text.size() && value >= 0 && value < 65536) return value;
    require_program(key + " " + text);
    return 0;
  }

  std::vector<std::string> paths(const std::string& key, const std::vector<std::string>& defaults) {
    const auto found = config_.values.find(key);
    auto result = found == config_.values.end() ? defaults : found->second;
    std::erase(result, "none");
    for (auto& path : result) path = expand(path.starts_with("~/") ? "%d" + path.substr(1) : path);
    return result;
  }

  std::string expand(const std::string& text) {
    const std::map<char, std::string> tokens = {{'%', "%"},
                                                {'d', account_.home},
                                                {'h', settings_.host_name},
                                                {'n', destination_.host},
                                                {'p', std::to_string(settings_.port)},
                                                {'r', settings_.user},
                                                {'u', account_.name}};
    if (text.starts_with('~') || contains(text, "${")) require_program(text);
    std::string result;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] != '%') {
        result += text[i];
      } else if (const auto token = tokens.find(text[++i]); token != tokens.end()) {
        result += token->second;
      } else {
        require_program(text);
      }
    }
    return result;
  }

  void require_program(const std::string& why) {
    settings_.wants_program = settings_.needs_program = why;
  }

 private:
  const Destination& destination_;
  const HostConfig& config_;
  const Account& account_;
  SshSettings& settings_;
};

void read_host_key_settings(Reader& reader, SshSettings& settings) {
  const std::string strict = reader.word("stricthostkeychecking");
  if (strict == "no" || strict == "off" || strict == "false") {
    settings.policy = HostKeyPolicy::kAcceptAny;
  } else if (!strict.empty() && strict != "accept-new") {
    settings.policy = HostKeyPolicy::kKnownOnly;  // "ask" too, since we never prompt.
  }
  settings.key_alias = reader.word("hostkeyalias");
  settings.hash_new_keys = reader.is_on("hashknownhosts");
  auto& files = settings.known_hosts_files;
  files = reader.paths("userknownhostsfile", {"~/.ssh/known_hosts", "~/.ssh/known_hosts2"});
  if (!files.empty()) settings.file_for_new_keys = files.front();
  for (auto& path : reader.paths("globalknownhostsfile",
                                 {"/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"})) {
    files.push_back(std::move(path));
  }
}

}  // namespace

SshSettings make_ssh_settings(const Destination& destination, const Options& options,
                              const HostConfig& config, const Account& account) {
  SshSettings settings{.host_name = destination.host, .wants_program = config.undecided};
  Reader reader(destination, config, account, settings);

  if (const auto name = config.get("hostname")) settings.host_name = reader.expand(*name);
  settings.redirected = settings.host_name != destination.host;
  for (const int port : {reader.number("port"), options.ssh_port, destination.port}) {
    if (port != 0) settings.port = port;
  }
  if (reader.word("addressfamily") == "inet") settings.family = AF_INET;
  if (reader.word("addressfamily") == "inet6") settings.family = AF_INET6;
  settings.user =
      destination.user.empty() ? config.get("user").value_or(account.name) : destination.user;
  const int seconds = reader.number("connecttimeout");
  settings.timeout = seconds > 0 ? std::chrono::seconds(seconds) : options.connect_timeout;

  settings.chosen_keys = reader.paths("identityfile", {});
  if (!options.ssh_identity_file.empty()) {
    settings.chosen_keys.insert(settings.chosen_keys.begin(), options.ssh_identity_file);
  }
  if (settings.chosen_keys.empty()) {
    for (const char* name : {"id_ed25519", "id_ecdsa", "id_rsa"}) {
      settings.default_keys.push_back(account.home + "/.ssh/" + name);
    }
  }
  settings.use_agent = !reader.is_on("identitiesonly");
  read_host_key_settings(reader, settings);

  for (const auto& [key, words] : config.values) {
    const std::string value = lower(words.front());
    const bool is_default = key == "pubkeyauthentication"
                                ? value == "yes"
                                : key != "identityagent" && (value == "no" || value == "none");
    if (is_default || listed(kImplemented, key) || listed(kHarmless, key)) continue;
    if (listed(kVital, key)) {
      reader.require_program(key);
      settings.redirected |= key.starts_with("proxy");
    } else if (settings.wants_program.empty()) {
      settings.wants_program = key;
    }
  }
  return settings;
}

}  // namespace hvdrun::transport
