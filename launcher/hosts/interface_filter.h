#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device_probe/interfaces.h"

namespace hvdrun::launcher {

/// An IPv4 or IPv6 network.
struct Subnet {
  bool ipv6 = false;
  int prefix_length = 0;
  std::array<uint8_t, 16> bytes{};  ///< Zero beyond the prefix.

  /// Returns nothing if `address` is invalid, or the prefix is too long for it. A `prefix_length`
  /// of -1 means the whole address.
  static std::optional<Subnet> of(const std::string& address, int prefix_length);
  auto operator<=>(const Subnet&) const = default;
};

/// The user's --network-interface entries.
class InterfaceFilter {
 public:
  /// See NetworkOptions::interfaces. Throws InputError for a malformed subnet.
  explicit InterfaceFilter(const std::vector<std::string>& entries);

  /// The index of the first including entry that matches `interface`, or 0 if all entries are
  /// exclusions. Returns nothing if the interface must not be used.
  [[nodiscard]] std::optional<int> preference(const device_probe::Interface& interface) const;

  /// As typed.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  struct Rule {
    std::string name;
    std::optional<Subnet> subnet;
    [[nodiscard]] bool matches(const device_probe::Interface& interface) const;
  };

  std::vector<Rule> included_;
  std::vector<Rule> excluded_;
  std::string text_;
};

}  // namespace hvdrun::launcher
