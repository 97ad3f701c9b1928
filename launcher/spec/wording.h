#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hvdrun::launcher {

/// Groups hosts by a message that applies to them, such as an error. The groups are in the order in
/// which their messages were first added.
class HostFacts {
 public:
  void add(const std::string& host, const std::string& fact);
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  /// Each fact, and a short list of its hosts.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> groups() const;

 private:
  std::vector<std::pair<std::string, std::vector<std::string>>> groups_;
};

/// The first line of a report, which says what happened.
std::string first_line(const std::string& text);

/// Writes "hvdrun: <message>" to stderr, whatever the log level. While ranks run, use the Console.
void announce(std::string_view message);

}  // namespace hvdrun::launcher
