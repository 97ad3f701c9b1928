#pragma once

#include <string>
#include <vector>

#include "discovery/plan/rank_plan.h"
#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

class HostPool;

/// A machine that runs ranks.
struct JobHost {
  int agent = 0;     ///< Its number in the HostPool.
  std::string name;  ///< Unique within the job.
  protocol::HostReport report;
  /// The GPUs that its ranks may use, and whether the user or the scheduler narrowed them down.
  std::vector<device_probe::Accelerator> gpus;
  bool gpus_restricted = false;
  int ranks = 0;
  std::string role;  ///< As in discovery::Host.
  /// The address at which the other hosts reach it.
  device_probe::Interface interface;
};

struct Layout {
  std::vector<JobHost> hosts;
  discovery::RankPlan plan;
};

/// The hosts to connect to, leaving out those that are sure to get no rank. Throws InputError if
/// the listed slots are sure to be too few.
std::vector<discovery::Host> hosts_to_reach(const JobSpec& spec);

/// Places the job's ranks on `hosts`, as -np and --nnodes ask. Throws InputError if they are too
/// few.
discovery::RankPlan plan_job(const JobSpec& spec, const std::vector<discovery::HostSlots>& hosts);

/// For each agent, the number of the first agent on the same machine, which is usually its own.
std::vector<int> first_on_same_machine(const HostPool& pool);

/// A probed host, with as many `ranks` as it has slots. Throws InputError.
JobHost job_host(const JobSpec& spec, const discovery::Host& listed,
                 const protocol::HostReport& report);

/// Places the ranks on the probed hosts, leaving `interface` unset, and releases the agents that
/// get no rank. Throws InputError or StartFailure if the job cannot run on these hosts.
Layout lay_out(const JobSpec& spec, HostPool& pool);

}  // namespace hvdrun::launcher
