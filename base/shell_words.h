#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun {

/// One word for a POSIX shell.
std::string shell_quote(std::string_view word);

/// Splits as a POSIX shell would, with quotes and backslashes but no expansion. Throws InputError,
/// which names `source`, for an open quote.
std::vector<std::string> shell_split(std::string_view text, std::string_view source);

}  // namespace hvdrun
