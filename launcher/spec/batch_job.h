#pragma once

#include <map>
#include <string>

#include "discovery/schedulers/host_share.h"

namespace hvdrun::launcher {

/// What the launcher must know of the batch job that it runs in, besides its hosts.
struct BatchJob {
  /// The scheduler's counts decide the number of ranks, since the user gave none.
  bool counts_decide = false;

  /// "PBS", "LSF" or "Grid Engine". Under any other scheduler, this field and those below are
  /// unset.
  std::string scheduler;
  /// Agents are started by the scheduler's remote-start program, and so inherit the resources that
  /// the scheduler gives to the job.
  bool starts_agents = false;
  std::map<std::string, discovery::HostShare> shares;
};

}  // namespace hvdrun::launcher
