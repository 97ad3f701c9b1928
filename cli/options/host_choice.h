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

/// The same for one of several copies of hvdrun, which is this machine unless the leader reaches
/// the nodes by itself. If it cannot, that goes into `join.refusal`.
ChosenHosts hosts_of_copy(const Options& options, launcher::JoinOptions& join);

}  // namespace hvdrun::cli
