#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/output/screen.h"

namespace hvdrun::debug {

/// Turns keys into lines, with the arrow keys, a history and the usual Ctrl keys. Unlike readline
/// it does no I/O, because the line shares the terminal with the ranks' output.
class LineEditor {
 public:
  /// Starts an empty line.
  void begin(std::string prompt);

  /// Takes keys off the front of `keys`, up to the end of the line. Returns the line with its
  /// newline once it is complete, or "" for Ctrl-D on an empty line.
  std::optional<std::string> feed(std::string& keys);

  [[nodiscard]] const launcher::InputLine& line() const { return line_; }

 private:
  void press(std::string_view key);
  void recall(size_t position);
  void erase(size_t from, size_t to);
  [[nodiscard]] size_t previous() const;
  [[nodiscard]] size_t next() const;

  launcher::InputLine line_;
  std::vector<std::string> history_;
  size_t recalled_ = 0;  ///< Index into `history_`, or its size while on the new line.
  std::string draft_;    ///< The new line, while an older one is shown.
};

}  // namespace hvdrun::debug
