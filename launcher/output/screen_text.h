#pragma once

#include <string>
#include <string_view>

/// Measures and cuts UTF-8 text as a terminal lays it out.
namespace hvdrun::launcher {

/// A control sequence of ECMA-48, such as "\x1b[2K".
struct ControlSequence {
  size_t length = 0;  ///< 0 if the text does not start with one.
  char command = 0;   ///< 0 if the text ends before the sequence does.
  int number = 0;     ///< The first parameter; 0 if it is left out.
};
ControlSequence control_sequence(std::string_view text);

/// The length in bytes of the first character, which is 1 for a byte that is not UTF-8.
size_t character_length(std::string_view text);

/// How many columns text without control characters takes up.
int width_of(std::string_view text);

/// As much of `text` as fits in `columns`. Colour codes are kept, and reset at the end. Other
/// control codes are left out.
std::string fit_to_width(std::string_view text, int columns);

}  // namespace hvdrun::launcher
