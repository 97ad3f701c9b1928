#pragma once

#include <string>
#include <string_view>

namespace hvdrun {

/// Makes another program's output safe to print, by removing escape sequences and all control
/// characters but newlines and tabs. An unterminated sequence is removed up to the end of its line.
std::string plain_text(std::string_view text);

}  // namespace hvdrun
