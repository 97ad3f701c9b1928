#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/options/command.h"

namespace hvdrun::cli {

/// The forms of the command and of its subcommands, what they do, and examples.
std::string usage_text(const Command& command);

/// The flags that are shown, under their headings.
std::vector<std::pair<std::string, std::vector<const Flag*>>> flag_groups(const Command& command);

/// The usage, every flag that is shown, and the command's notes.
std::string help_text(const Command& command);

}  // namespace hvdrun::cli
