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

/// Whether a flag gives the hosts, or a script that lists them.
bool lists_hosts(const Options& options);

/// What --nproc-per-node, its variable or torchrun's default ask for on every host.
std::optional<discovery::RanksPerHost> asked_ranks_per_host(const Options& options);

/// The hosts of the flags or else of the scheduler, after --include, --exclude,
/// --slots-per-host and --nproc-per-node. Reads the hostfile. Throws InputError.
ChosenHosts choose_hosts(const Options& options);

/// The same for one of several copies of hvdrun, which is this machine unless the leader reaches
/// the nodes by itself. If it cannot, that goes into `join.refusal`.
ChosenHosts hosts_of_copy(const Options& options, launcher::JoinOptions& join);

}  // namespace hvdrun::cli
