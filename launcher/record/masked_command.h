#pragma once

#include <string>
#include <vector>

namespace hvdrun::record {

/// The command with "..." for the value of each variable that it sets, also inside a shell's text.
/// NAME=value sets a variable in front of a program and after `env` or `export`. Elsewhere it is
/// taken for one if the name is in capitals or suggests a secret. A very long command is cut.
std::vector<std::string> masked_command(const std::vector<std::string>& command);

}  // namespace hvdrun::record
