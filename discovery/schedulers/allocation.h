#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "discovery/schedulers/host_share.h"
#include "discovery/schedulers/mpijob.h"
#include "discovery/schedulers/slurm_nodes.h"
#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

enum class Scheduler { kMpiJob, kSlurm, kLsf, kPbs, kGridEngine };

/// The hosts that Kubeflow's MPIJob or a batch scheduler has given to this job.
struct Allocation {
  Scheduler scheduler;
  HostList list;
  /// The scheduler's program for running a command on a host, in the form that --remote-exec takes.
  /// Empty if no such program is available.
  std::vector<std::string> remote_exec;
  SlurmNodes slurm;
  /// By host name. It has only the hosts for which the scheduler reports more than a slot count.
  std::map<std::string, HostShare> shares;
};

/// Returns the allocation of the batch job that this process runs in, if any. A job may have
/// inherited the variables of another scheduler's job, so an allocation that lists this machine is
/// preferred. For Slurm the result holds only the nodes' names. Throws InputError if the variables
/// or their files are unusable.
std::optional<Allocation> find_batch_allocation(const Environment& environment);

/// Whether this process runs in a Kubeflow launcher pod, and an MPI variable names a hostfile.
bool has_pod_hostfile(const Environment& environment);

/// In a Kubeflow launcher pod, returns the hosts of the hostfile that an MPI variable names.
/// Elsewhere, returns the batch allocation, and falls back to that hostfile outside a batch job.
/// Throws InputError.
std::optional<Allocation> find_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
