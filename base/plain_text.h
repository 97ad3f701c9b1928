#pragma once

#include <string>
#include <string_view>

namespace hvdrun {

/// Another program's output without what would steer a terminal: escape sequences, and control
/// characters other than newlines and tabs. A sequence that is not closed ends with its line.
std::string plain_text(std::string_view text);

}  // namespace hvdrun
