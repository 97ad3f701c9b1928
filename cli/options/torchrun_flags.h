#pragma once

#include "cli/options/command.h"
#include "cli/options/options.h"

/// The flags that torchrun has, apart from --max-restarts.
namespace hvdrun::cli {

/// Adds those that say where the nodes meet, for a command that runs on each.
void add_join_flags(Command& command, JoinFlags& join);

/// Adds the others, in groups of their own.
void add_torchrun_flags(Command& command, Options& options);

}  // namespace hvdrun::cli
