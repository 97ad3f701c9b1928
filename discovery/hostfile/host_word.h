#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::discovery {

/// The parts of `[user@]names[:tail]`.
struct HostWord {
  std::optional<std::string> user;
  /// A name, a range, or an IPv6 address without its brackets.
  std::string_view names;
  std::optional<std::string_view> tail;
};

// The functions below throw InputError. The caller must add the location to the message.

/// The result points into `word`. A bare IPv6 address has no tail: fd00::1:4 is an address.
HostWord split_host_word(std::string_view word);

/// Expands ranges, and checks that each result is a host name or an address.
std::vector<std::string> host_names(std::string_view names);

std::string checked_user(std::string_view user);

}  // namespace hvdrun::discovery
