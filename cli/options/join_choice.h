#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options/options.h"

/// Decides whether this hvdrun is one of several copies that together form one job.
namespace hvdrun::cli {

struct JoinChoice {
  /// Set if each copy of hvdrun contributes its own machine as a host. With a single copy, the job
  /// runs on this machine alone.
  std::optional<launcher::JoinOptions> join;
  /// Set if this hvdrun connects to the hosts itself, and --nnodes says how many of them to use.
  std::optional<launcher::HostCount> host_count;
  std::vector<std::string> warnings;
};

/// Decides from `options`, which must come from with_torchrun_defaults(). Under srun, the job step
/// supplies what the options leave unset. Throws InputError.
JoinChoice choose_join(const Options& options);

}  // namespace hvdrun::cli
