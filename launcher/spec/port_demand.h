#pragma once

#include <string>

#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

inline constexpr char kEphemeralPortsHint[] =
    "NCCL, torch.distributed and Horovod's own Gloo listen on any port. For them, open\n"
    "  the ephemeral ports (net.ipv4.ip_local_port_range) between the hosts.";

/// Checks --port-range for a host that runs `ranks` ranks of a job on `host_count` hosts. Throws
/// InputError if the range is too small, and StartFailure if too many of its ports are in use.
void require_enough_ports(const JobSpec& spec, size_t host_count, const std::string& host,
                          int ranks, const protocol::HostReport& report);

}  // namespace hvdrun::launcher
