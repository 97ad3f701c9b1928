#pragma once

#include "cli/options/options.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::cli {

/// Pods are often scheduled, and their images pulled, after the launcher has started.
inline constexpr Duration kPodStartTimeout = std::chrono::minutes(10);

struct ChosenHosts {
  /// It has no hosts if the job runs on this machine alone.
  discovery::HostList list;
  /// The number of hosts in the Slurm allocation, if the list comes from one.
  size_t slurm_hosts = 0;
};

/// The hosts of the flags or else of the scheduler, after --include, --exclude and
/// --slots-per-host. Reads the hostfile. Throws InputError.
ChosenHosts choose_hosts(const Options& options);

}  // namespace hvdrun::cli
