#pragma once

#include <map>
#include <string>

#include "discovery/schedulers/host_share.h"

namespace hvdrun::launcher {

/// What the launcher must know of the batch job that it runs in, besides its hosts.
struct BatchJob {
  /// The scheduler's counts decide the number of ranks, since the user gave none.
  bool counts_decide = false;

  /// "PBS", "LSF" or "Grid Engine". Under any other scheduler, this and all below are empty.
  std::string scheduler;
  /// Agents start through the scheduler's own program, and so get what it gives to the job.
  bool starts_agents = false;
  std::map<std::string, discovery::HostShare> shares;
};

}  // namespace hvdrun::launcher
