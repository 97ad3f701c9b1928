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
  /// The scheduler's own program for running a command on a host, in the form of --remote-exec.
  /// Empty if it has none here.
  std::vector<std::string> remote_exec;
  SlurmNodes slurm;
  /// By host name, for the hosts of which the scheduler tells more than a count.
  std::map<std::string, HostShare> shares;
};

/// The allocation of the batch job that this process runs in, if any. A job may have inherited the
/// variables of another scheduler's job, so an allocation that lists this machine comes first.
/// For Slurm it holds only the nodes' names. Throws InputError if the variables or their files are
/// unusable.
std::optional<Allocation> find_batch_allocation(const Environment& environment);

/// Whether this is a launcher pod, and MPI's variables name its hostfile.
bool has_pod_hostfile(const Environment& environment);

/// In a launcher pod, the hostfile that MPI's variables name. Elsewhere the batch allocation, and
/// only without one that hostfile. Throws InputError.
std::optional<Allocation> find_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
