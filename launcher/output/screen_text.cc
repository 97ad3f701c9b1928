#include "launcher/output/screen_text.h"

#include <algorithm>
#include <bit>
#include <clocale>
#include <cwchar>

#include "base/plain_text.h"

namespace hvdrun::launcher {
namespace {

constexpr size_t kLongestSequence = 64;
constexpr int kLargestNumber = 9999;

int character_width(std::string_view character) {
  if (character.size() == 1) return 1;
  auto code = static_cast<wchar_t>(character[0] & (0x7f >> character.size()));
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3f);
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(utf8);
  const int width = ::wcwidth(code);
  ::uselocale(before);
  // Without the locale, guess. Chinese, Japanese, Korean and emoji come after this code.
  return width >= 0 ? width : code >= 0x2e80 ? 2 : 1;
}

/// Where the next sequence that sets a colour starts, or the end of the text.
size_t find_colour(std::string_view text) {
  size_t at = text.find('\x1b');
  while (at < text.size() && control_sequence(text.substr(at)).command != 'm') {
    at = text.find('\x1b', at + 1);
  }
  return std::min(at, text.size());
}

}  // namespace

ControlSequence control_sequence(std::string_view text) {
  if (text == "\x1b") return {.length = 1};
  if (!text.starts_with("\x1b[")) return {};
  ControlSequence sequence{.length = 2};
  bool in_first_number = true;
  for (const char byte : text.substr(2)) {
    if (byte < ' ' || byte > '~' || ++sequence.length > kLongestSequence) return {};
    if (byte >= '@') {
      sequence.command = byte;
      break;
    }
    in_first_number &= byte >= '0' && byte <= '9';
    if (in_first_number)
      sequence.number = std::min(10 * sequence.number + byte - '0', kLargestNumber);
  }
  return sequence;
}

size_t character_length(std::string_view text) {
  const size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  if (length < 2 || length > 4 || length > text.size()) return 1;
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  return std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 1;
}

int width_of(std::string_view text) {
  int width = 0;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = character_length(text);
    width += character_width(text.substr(0, length));
  }
  return width;
}

std::string fit_to_width(std::string_view text, int columns) {
  std::string fitted;
  bool coloured = false;
  while (!text.empty() && columns > 0) {
    const size_t colour = find_colour(text);
    const std::string plain = plain_text(text.substr(0, colour));
    for (std::string_view rest = plain; !rest.empty();) {
      const std::string_view character = rest.substr(0, character_length(rest));
      columns -= character_width(character);
      if (columns < 0) break;
      fitted += character == "\t" ? " " : character;
      rest.remove_prefix(character.size());
    }
    text.remove_prefix(colour);
    const size_t length = control_sequence(text).length;
    fitted += text.substr(0, length);
    coloured |= length > 0;
    text.remove_prefix(length);
  }
  return coloured ? fitted + "\x1b[0m" : fitted;
}

}  // namespace hvdrun::launcher
