#pragma once

#include "cli/options/options.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::cli {

/// This timeout is long because pods are often scheduled, and their images pulled, after the
/// launcher has started.
inline constexpr Duration kPodStartTimeout = std::chrono::minutes(10);

struct ChosenHosts {
  /// Has no hosts if the job runs on this machine alone.
  discovery::HostList list;
  /// Empty unless the list comes from a Slurm allocation.
  discovery::SlurmNodes slurm;
};

/// Whether the flags give a host list, a hostfile or a discovery script.
bool lists_hosts(const Options& options);

/// The ranks per host from --nproc-per-node, its variable or torchrun's default, if any applies.
std::optional<discovery::RanksPerHost> asked_ranks_per_host(const Options& options);

/// Returns the hosts from the flags, or else from the scheduler, after applying --include,
/// --exclude, --slots-per-host and --nproc-per-node. Reads the hostfile. Throws InputError.
ChosenHosts choose_hosts(const Options& options);

/// Like choose_hosts(), for one of several copies of hvdrun that form a job. The result is this
/// machine alone, except on a leader that starts the agents on all nodes itself (see
/// JoinOptions::followers_idle). If that leader cannot list the nodes, the error is stored in
/// `join.refusal`.
ChosenHosts hosts_of_copy(const Options& options, launcher::JoinOptions& join);

}  // namespace hvdrun::cli
