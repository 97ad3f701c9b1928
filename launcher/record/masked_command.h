#pragma once

#include <string>
#include <vector>

namespace hvdrun::record {

/// The command with "..." for the value of each variable that it sets, also inside shell code.
/// NAME=value counts as an assignment in front of a program and after `env` or `export`. Elsewhere
/// it counts only if the name is in capitals or suggests a secret. A very long command is
/// truncated.
std::vector<std::string> masked_command(const std::vector<std::string>& command);

}  // namespace hvdrun::record
