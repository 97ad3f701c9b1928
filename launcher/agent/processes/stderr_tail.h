#pragma once

#include <string>
#include <string_view>

namespace hvdrun::agent {

/// The end of a process's stderr, from which the launcher learns why the process failed.
///
/// It leaves out the warnings that PyTorch prints while a failed GPU program exits. They come after
/// the error, and there can be hundreds.
class StderrTail {
 public:
  void append(std::string_view output);
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace hvdrun::agent
