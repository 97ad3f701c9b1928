#pragma once

#include "cli/options/command.h"
#include "cli/options/options.h"

/// The flags that torchrun has, apart from --max-restarts.
namespace hvdrun::cli {

/// Adds the flags that say where the nodes rendezvous when hvdrun runs once on each node.
void add_join_flags(Command& command, JoinFlags& join);

/// Adds torchrun's remaining flags, under their own headings in the help.
void add_torchrun_flags(Command& command, Options& options);

}  // namespace hvdrun::cli
