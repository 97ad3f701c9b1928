#pragma once

#include <optional>
#include <string>
#include <vector>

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
};

/// Nothing outside an allocation. Throws InputError if the variables or their files are unusable.
std::optional<Allocation> find_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
