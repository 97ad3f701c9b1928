#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::device_probe {

/// Reads /sys, /proc and /dev, or a copy of them under another root. What is missing or
/// unreadable reads as empty.
class SystemFiles {
 public:
  explicit SystemFiles(std::string root = "") : root_(std::move(root)) {}

  /// Returns the file's contents without white space at either end.
  [[nodiscard]] std::string text(const std::string& path) const;
  /// Returns the folder's entries with shorter names first, so that numbered names are in order.
  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const;
  /// The last part of a symbolic link's target.
  [[nodiscard]] std::string link_name(const std::string& path) const;
  /// Returns 0 if the file can be opened for reading and writing, or else errno.
  [[nodiscard]] int open_error(const std::string& path) const;

 private:
  std::string root_;
};

/// The kernel's list format: "0-3,8".
std::vector<int> parse_cpu_list(std::string_view text);
std::string format_cpu_list(const std::vector<int>& cpus);

}  // namespace hvdrun::device_probe
