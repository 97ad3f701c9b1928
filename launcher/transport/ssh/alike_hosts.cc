#include "launcher/transport/ssh/alike_hosts.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/text.h"
#include "launcher/transport/ssh/config_files.h"

namespace hvdrun::transport {
namespace {

using Words = std::vector<std::string>;

/// Whether ssh keeps the name as it is. ssh lowercases names, and rewrites an address such as 10.1.
bool is_plain(const std::string& name) {
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos) {
    return false;
  }
  in_addr address{};
  return ::inet_aton(name.c_str(), &address) == 0 ||
         ::inet_pton(AF_INET, name.c_str(), &address) == 1;
}

/// Whether the criteria of a Match line look only at the names of the host and the users.
bool matches_by_name(const std::string& line) {
  if (contains(line, "=")) return false;
  const Words words = split_copy(line, " \t\r\f");
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string word = words[i].substr(words[i].starts_with('!') ? 1 : 0);
    if (word == "host" || word == "originalhost" || word == "user" || word == "localuser") {
      ++i;
    } else if (word != "all" && word != "final" && word != "canonical") {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<AlikeHosts> AlikeHosts::of(const std::string& host, const Words& texts) {
  AlikeHosts alike(host);
  const auto read = [&](const std::string& text) { return alike.read(text); };
  if (!is_plain(host) || !std::ranges::all_of(texts, read)) return std::nullopt;
  return alike;
}

bool AlikeHosts::includes(const std::string& other) const {
  return is_plain(other) && std::ranges::all_of(patterns_, [&](const std::string& pattern) {
           return matches_pattern(pattern, other) == matches_pattern(pattern, host_);
         });
}

// Lines are lower-cased, and split in more places than by ssh. That can only add matching patterns.
bool AlikeHosts::read(const std::string& text) {
  if (text.find('\0') != std::string::npos) return false;
  bool may_apply = true;
  for (const std::string& line : split_copy(lower(text), "\n")) {
    const Words words = split_copy(line, " \t\r\f=,");
    if (words.empty() || words[0].starts_with('#')) continue;
    const std::string& keyword = words[0];
    const bool begins_block = keyword == "host" || keyword == "match";
    if ((begins_block ? line : keyword).find_first_of("\"'\\") != std::string::npos) return false;
    if (keyword == "match" && !matches_by_name(line)) return false;
    if (begins_block) {
      may_apply = add_patterns({words.begin() + 1, words.end()}) || keyword == "match";
    } else if (may_apply && (keyword == "hostname" || keyword == "proxyjump" ||
                             keyword.starts_with("canonical") || contains(line, "%"))) {
      return false;
    }
  }
  return true;
}

bool AlikeHosts::add_patterns(const Words& words) {
  bool matches = false;
  for (const std::string& word : words) {
    patterns_.push_back(word.substr(word.starts_with('!') ? 1 : 0));
    matches |= matches_pattern(patterns_.back(), host_);
  }
  return matches;
}

}  // namespace hvdrun::transport
