#pragma once

#include <vector>

#include "launcher/hosts/host_pool.h"
#include "launcher/hosts/layout.h"

/// The steps of a start that waits for all of its hosts. Each runs the loop until it is done, and
/// says who is pending if that takes long.
namespace hvdrun::launcher {

/// Reaches and probes the hosts, all at once, until each is ready or has failed.
void connect_all(HostPool& pool, const std::vector<discovery::Host>& hosts);

/// Throws StartFailure, naming every host that failed.
void require_all_ready(const HostPool& pool);

/// Has the agents try each other's addresses, and sets each host's `interface`. Throws
/// StartFailure naming the pairs that are blocked, having set the hosts that were reached.
void choose_addresses(const JobSpec& spec, HostPool& pool, std::vector<JobHost>& hosts);

}  // namespace hvdrun::launcher
