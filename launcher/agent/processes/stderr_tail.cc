#include "launcher/agent/processes/stderr_tail.h"

#include <cstring>

namespace hvdrun::agent {
namespace {

constexpr size_t kTailBytes = size_t{16} << 10;
constexpr std::string_view kExitWarnings[] = {
    "] Warning: CUDA warning: ", "] Warning: HIP warning: ",
    "] Warning: WARNING: destroy_process_group() was not called before program exit"};

/// Erases only complete lines, since the rest of the last line is still to come.
void erase_lines_with(std::string_view phrase, std::string& text) {
  size_t start = 0;
  while (const void* const found =
             ::memmem(text.data() + start, text.size() - start, phrase.data(), phrase.size())) {
    const size_t at = static_cast<const char*>(found) - text.data();
    const size_t end = text.find('\n', at);
    if (end == text.npos) return;
    start = text.rfind('\n', at) + 1;
    text.erase(start, end + 1 - start);
  }
}

}  // namespace

void StderrTail::append(std::string_view output) {
  text_ += output;
  for (const std::string_view warning : kExitWarnings) erase_lines_with(warning, text_);
  if (text_.size() > kTailBytes) text_.erase(0, text_.size() - kTailBytes);
}

}  // namespace hvdrun::agent
