#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/protocol/host_report.h"

namespace hvdrun::cli {

/// A property that should be the same on all hosts of a job, such as the driver version.
struct Trait {
  std::string_view name;
  std::string (*value)(const protocol::HostReport&);
};

std::span<const Trait> all_traits();

std::string devices_text(const protocol::HostReport& report);
std::string driver_text(const protocol::HostReport& report);

/// Gloo, MPI, NCCL and RCCL, each with its version or the reason that the host cannot use it.
std::vector<device_probe::Library> back_ends(const protocol::HostReport& report);

}  // namespace hvdrun::cli
