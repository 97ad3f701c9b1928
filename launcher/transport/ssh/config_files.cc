#include "launcher/transport/ssh/config_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/paths.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/protocol/account.h"

namespace hvdrun::transport {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kDefaults =
    "canonicalizehostname no\ncheckhostip no\nport 22\nprotocol 2\nproxycommand none\n"
    "proxyjump none\ntunnel no\n"
    "pubkeyauthentication yes\nstricthostkeychecking accept-new\nverifyhostkeydns no\n"
    "userknownhostsfile ~/.ssh/known_hosts ~/.ssh/known_hosts2\n"
    "globalknownhostsfile /etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2\n"
    "kexalgorithms curve25519-sha256,ecdh-sha2-nistp256,ecdh-sha2-nistp384,ecdh-sha2-nistp521,"
    "diffie-hellman-group-exchange-sha256,diffie-hellman-group14-sha256\n"
    "ciphers aes256-gcm@openssh.com,aes128-gcm@openssh.com,chacha20-poly1305@openssh.com,"
    "aes256-ctr,aes128-ctr\n"
    "macs hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512\n"
    "hostkeyalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,"
    "rsa-sha2-512,rsa-sha2-256\n"
    "pubkeyacceptedalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,"
    "ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256\n";

/// Whether some pattern matches `name`, and no pattern that starts with '!' does.
bool matches(const Words& patterns, const std::string& name) {
  bool matched = false;
  for (const auto& pattern : patterns) {
    const bool negated = pattern.starts_with('!');
    if (!matches_pattern(pattern.substr(negated ? 1 : 0), name)) continue;
    if (negated) return false;
    matched = true;
  }
  return matched;
}

/// Applies a list of algorithms that starts with '+', '^' or '-' to the default list.
std::string edit_list(const std::string& list, const std::string& edit) {
  if (edit.starts_with('+')) return list + "," + edit.substr(1);
  if (edit.starts_with('^')) return edit.substr(1) + "," + list;
  if (!edit.starts_with('-')) return edit;
  Words names = split_copy(list, ",");
  const Words removed = split_copy(edit.substr(1), ",");
  std::erase_if(names, [&](const std::string& name) { return matches(removed, name); });
  return join(names, ",");
}

/// Splits a line's value. A quote is left open where a shell command in it holds a '#'.
Words words_of(const std::string& value) try {
  return shell_split(value, "ssh_config");
} catch (const InputError&) {
  return {value};
}

/// Appends the lines of `text` that apply to `host`, in the form that `ssh -G` prints. Those under
/// `Match final all` go to `last_lines`, since ssh reads them after all others.
void collect(const std::string& text, const std::string& host, const std::string& folder, int depth,
             std::string& lines, std::string& last_lines) {
  constexpr int kDeepestInclude = 16;
  if (depth > kDeepestInclude) throw Error("the Includes of ssh_config are nested too deeply");
  std::string* block = &lines;  // Null in a block for other hosts.
  for (std::string line : split_copy(text, "\r\n")) {
    line = " " + std::string(trim(line));
    for (const char* comment : {" #", "\t#"}) line = line.substr(0, line.find(comment));
    if (line.empty() || line == " ") continue;
    const size_t end = std::min(line.find_first_of(" \t=", 1), line.size());
    const std::string keyword = lower(line.substr(1, end - 1));
    line.erase(0, line.find_first_not_of(" \t=", end));
    const Words words = words_of(line);
    if (keyword == "host") {
      block = matches(words, host) ? &lines : nullptr;
    } else if (keyword == "match") {
      const std::string criteria = lower(join(words, " "));
      block = criteria == "all" ? &lines : criteria == "final all" ? &last_lines : nullptr;
      if (!block) lines += "match\n";
    } else if (block && keyword == "include" && line.find_first_of("%$") == std::string::npos) {
      for (std::string pattern : words) {
        if (pattern.starts_with("~/")) pattern.replace(0, 1, local_account().home);
        if (!pattern.starts_with('/')) pattern.insert(0, folder + "/");
        for (const auto& path : expand_glob(pattern)) {
          collect(read_ssh_file(path), host, folder, depth + 1, *block, last_lines);
        }
      }
    } else if (block) {
      *block += keyword + " " + join(words, " ") + "\n";
    }
  }
}

}  // namespace

bool matches_pattern(const std::string& pattern, const std::string& name) {
  // To ssh, a bracket is an ordinary character.
  return ::fnmatch(boost::replace_all_copy(pattern, "[", "[[]").c_str(), name.c_str(), 0) == 0;
}

const HostConfig& built_in_defaults() {
  static const HostConfig defaults = parse_host_config(kDefaults);
  return defaults;
}

HostConfig read_config_files(const Destination& destination, const Options& options) {
  std::string lines;
  std::string last_lines;
  for (const int port : {destination.port, options.ssh_port}) {
    if (port != 0) lines += "port " + std::to_string(port) + "\n";
  }
  if (!destination.user.empty()) lines += "user " + destination.user + "\n";
  const std::string folder = local_account().home + "/.ssh";
  collect(join(options.ssh_options, "\n"), destination.host, folder, 0, lines, last_lines);
  collect(read_ssh_file(folder + "/config"), destination.host, folder, 0, lines, last_lines);
  collect(read_ssh_file("/etc/ssh/ssh_config"), destination.host, "/etc/ssh", 0, lines, last_lines);
  HostConfig config =
      parse_host_config(lines + last_lines + "hostname %h\nuser " + local_account().name);

  for (auto& [keyword, values] : config) {
    if (keyword != "identityfile") values.resize(1);  // The first value wins.
  }
  for (const auto& [keyword, values] : built_in_defaults()) {
    std::string& value = config.try_emplace(keyword, values).first->second.front();
    value = edit_list(values.front(), value);
  }
  std::string& name = config["hostname"].front();
  if (const size_t token = name.find("%h"); token != std::string::npos) {
    name.replace(token, 2, destination.host);
  }
  return config;
}

}  // namespace hvdrun::transport
