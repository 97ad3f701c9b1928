#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

struct HostSurvey {
  std::string name;       ///< As listed.
  std::string failure;    ///< Why the host was not reached or probed; empty if it was.
  std::string hint;       ///< What to do about the failure; may be empty.
  std::string same_as;    ///< An earlier name of the same machine, if there is one.
  std::string transport;  ///< "local", "libssh", "ssh" and so on.
  Duration connect_time{};
  protocol::HostReport report;
  /// The address that the other hosts reached, and its interface; empty if they reached none.
  std::string address;
  std::string interface;
};

struct Survey {
  std::vector<HostSurvey> hosts;  ///< In the order listed.
  std::string network_failure;    ///< Names the blocked pairs; empty if there are none.
  int network_status = 0;         ///< The exit status that this failure would give a job.
  /// With --port-range, a line for each pair of hosts that cannot connect on other ports.
  std::vector<std::string> blocked_outside_range;
};

/// Reaches and probes the hosts of `spec` and tries their addresses, as a job would, but starts
/// nothing. The command may be empty; if it is not, its program is looked up on each host.
Survey survey_hosts(const JobSpec& spec);

}  // namespace hvdrun::launcher
