#pragma once

#include <string>

#include "device_probe/host_report.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// The first configuration file of NCCL or RCCL that sets the variable `name` for a rank with this
/// environment, or empty if none does. The current directory must be the rank's.
std::string nccl_file_setting(const std::string& name, const protocol::Environment& environment,
                              const device_probe::HostReport& devices);

}  // namespace hvdrun::agent
