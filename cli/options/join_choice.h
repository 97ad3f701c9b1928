#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options/options.h"

/// Whether this hvdrun is one of several copies that make one job.
namespace hvdrun::cli {

struct JoinChoice {
  /// Set if the copies are the hosts. One copy means this machine alone.
  std::optional<launcher::JoinOptions> join;
  /// Set if this command reaches the hosts by itself, and --nnodes says how many to use.
  std::optional<launcher::HostCount> host_count;
  std::vector<std::string> warnings;
};

/// From `options`, as with_torchrun_defaults() returns them, else Slurm's tasks. Throws InputError.
JoinChoice choose_join(const Options& options);

}  // namespace hvdrun::cli
