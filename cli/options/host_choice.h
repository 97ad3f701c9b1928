#pragma once

#include "cli/options/options.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::cli {

/// Pods are often scheduled, and their images pulled, after the launcher has started.
inline constexpr Duration kPodStartTimeout = std::chrono::minutes(10);

struct ChosenHosts {
  /// It has no hosts if the job runs on this machine alone.
  discovery::HostList list;
  /// Empty unless the list comes from a Slurm allocation.
  discovery::SlurmNodes slurm;
};

/// The hosts of the flags or else of the scheduler, after --include, --exclude and
/// --slots-per-host. Reads the hostfile. Throws InputError.
ChosenHosts choose_hosts(const Options& options);

/// This machine, for a copy of hvdrun that speaks for its own node alone.
ChosenHosts own_node(const Options& options, const launcher::JoinOptions& join);

}  // namespace hvdrun::cli
