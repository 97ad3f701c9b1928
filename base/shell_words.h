#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun {

/// Quotes `word` so that a POSIX shell reads it as one literal word.
std::string shell_quote(std::string_view word);

/// Splits as a POSIX shell would, with quotes and backslashes but no expansion. For an unclosed
/// quote, throws an InputError that names `source`.
std::vector<std::string> shell_split(std::string_view text, std::string_view source);

}  // namespace hvdrun
