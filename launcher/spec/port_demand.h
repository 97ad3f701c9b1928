#pragma once

#include <string>

#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Checks --port-range for a host that runs `ranks` of a job on `host_count` hosts. Throws
/// InputError if the range is too small, and StartFailure if too much of it is in use there.
void require_enough_ports(const JobSpec& spec, size_t host_count, const std::string& host,
                          int ranks, const protocol::HostReport& report);

}  // namespace hvdrun::launcher
