#pragma once

#include <map>
#include <optional>
#include <string>

#include "discovery/hostfile/host_list.h"

namespace hvdrun::discovery {

using Environment = std::map<std::string, std::string>;

enum class Scheduler { kMpiJob, kSlurm, kLsf, kPbs, kGridEngine };

/// The hosts that Kubeflow's MPIJob or a batch scheduler has given to this job.
struct Allocation {
  Scheduler scheduler;
  HostList list;
};

/// Nothing outside an allocation. Throws InputError if the variables or their files are unusable.
std::optional<Allocation> find_allocation(const Environment& environment);

/// Whether this is the launcher pod of an MPIJob, whose workers may not be up yet.
bool is_mpijob_launcher(const Environment& environment);

}  // namespace hvdrun::discovery
