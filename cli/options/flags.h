#pragma once

#include <memory>

#include "cli/options/command.h"
#include "cli/options/options.h"

namespace hvdrun::cli {

/// hvdrun's command, with every subcommand and flag bound to a field of `options`.
std::unique_ptr<Command> declare_command(Options& options);

}  // namespace hvdrun::cli
