#pragma once

#include <vector>

#include "launcher/hosts/interface_filter.h"
#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// Has the agents try each other's addresses, and sets each host's `interface`. Throws
/// StartFailure naming the pairs that are blocked, having set the hosts that were reached.
void choose_addresses(const JobSpec& spec, const InterfaceFilter& filter, Fleet& fleet,
                      std::vector<JobHost>& hosts);

}  // namespace hvdrun::launcher
