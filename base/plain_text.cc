#include "base/plain_text.h"

#include <algorithm>

namespace hvdrun {
namespace {

constexpr char kEscape = '\x1b';

/// The length of the escape sequence at the start of `text`, by ECMA-48.
size_t escape_length(std::string_view text) {
  size_t end = 1;
  const auto skip = [&](char low, char high) {
    const bool matches = end < text.size() && text[end] >= low && text[end] <= high;
    if (matches) ++end;
    return matches;
  };
  if (skip('[', '[')) {
    while (skip(' ', '?')) continue;
    skip('@', '~');
  } else if (skip(']', '_') || skip('P', 'P') || skip('X', 'X')) {
    // A control string, such as a window title. It ends at BEL, ESC or a newline.
    end = std::min(text.find_first_of("\a\x1b\n", end), text.size());
  } else {
    while (skip(' ', '/')) continue;
    skip('0', '~');
  }
  return end;
}

/// The length of the control character or escape sequence at the start of `text`, including U+0080
/// to U+009F. Returns 0 for a newline, a tab or ordinary text.
size_t control_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (text[0] == kEscape) return escape_length(text);
  if (text[0] == '\n' || text[0] == '\t') return 0;
  if (byte(0) < ' ' || byte(0) == 0x7f) return 1;
  return byte(0) == 0xc2 && text.size() > 1 && byte(1) >= 0x80 && byte(1) <= 0x9f ? 2 : 0;
}

}  // namespace

std::string plain_text(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t length = control_length(text);
    if (length == 0) plain += text.front();
    // Removing a control character can join the bytes around it into another one.
    if (plain.size() >= 2 &&
        control_length(std::string_view(plain).substr(plain.size() - 2)) == 2) {
      plain.resize(plain.size() - 2);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return plain;
}

}  // namespace hvdrun
