#include "discovery/hostfile/host_word.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_range.h"

namespace hvdrun::discovery {
namespace {

/// Such a word is safe in another program's arguments: it is no option and needs no quotes.
bool is_plain(std::string_view text, std::string_view punctuation) {
  const auto allowed = [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           punctuation.find(c) != std::string_view::npos;
  };
  return !text.empty() && text[0] != '-' && std::all_of(text.begin(), text.end(), allowed);
}

bool is_ipv6(std::string_view text) {
  const size_t zone = text.find('%');
  in6_addr address{};
  // inet_pton stops at a zero byte, so it would accept any text after that byte.
  return text.find('\0') == std::string_view::npos &&
         inet_pton(AF_INET6, std::string(text.substr(0, zone)).c_str(), &address) == 1 &&
         (zone == std::string_view::npos || is_plain(text.substr(zone + 1), "._-"));
}

void check_name(const std::string& name) {
  if (is_digits(name)) {
    throw InputError(
        sformat("{0} is a number, not a host name\n  Give a slot count as in node1:{0}.",
                name.substr(0, 20)));
  }
  // Aliases in ssh_config often join a jump host's name to a host's with one of "+%/~". A shell
  // gives those no meaning inside a word.
  if (!is_plain(name, "._-+%/~") || name.find_first_of(".+%/~") == 0) {
    throw InputError(sformat(
        "{} is not a host name\n  A name has letters, digits, '.', '_' and '-', as in: node1:4",
        in_quotes(name)));
  }
  in_addr address{};
  if (name.find_first_not_of("0123456789./") == std::string_view::npos &&
      inet_pton(AF_INET, name.c_str(), &address) != 1) {
    throw InputError(sformat(
        "{} is not an IP address\n  An address has four numbers up to 255, without leading zeros.",
        in_quotes(name)));
  }
}

}  // namespace

HostWord split_host_word(std::string_view word) {
  HostWord parts;
  if (const size_t at = word.rfind('@'); at != std::string_view::npos) {
    parts.user = checked_user(word.substr(0, at));
    word.remove_prefix(at + 1);
  }
  const size_t colon = word.find(':');
  const size_t close = word.find(']');
  const bool bracketed = word.starts_with('[') && close != std::string_view::npos && colon < close;
  if (bracketed) {
    parts.names = word.substr(1, close - 1);
    const std::string_view rest = word.substr(close + 1);
    if (rest.starts_with(':')) parts.tail = rest.substr(1);
    if (is_ipv6(parts.names) && (rest.empty() || parts.tail)) return parts;
  } else if (is_ipv6(word)) {
    parts.names = word;
    return parts;
  } else if (word.find("::") == std::string_view::npos &&
             std::count(word.begin(), word.end(), ':') < 7) {
    parts.names = trim(word.substr(0, colon));
    if (colon != std::string_view::npos) parts.tail = trim(word.substr(colon + 1));
    return parts;
  }
  throw InputError(sformat("{} is not an IPv6 address\n  With a slot count, write [fd00::1]:4.",
                           in_quotes(word)));
}

std::vector<std::string> host_names(std::string_view names) {
  if (names.empty()) throw InputError("the host's name is missing\n  Write it as in: node1:4");
  if (is_ipv6(names)) return {std::string(names)};
  std::vector<std::string> expanded = expand_ranges(names);
  std::for_each(expanded.begin(), expanded.end(), check_name);
  return expanded;
}

std::string checked_user(std::string_view user) {
  if (is_plain(user, "._-@\\") && user.size() <= 255) return std::string(user);
  // It is not echoed, since what people put there by mistake is name:password.
  throw InputError("the user name is not valid\n  Write it as in alice@node1, with no password.");
}

}  // namespace hvdrun::discovery
