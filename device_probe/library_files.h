#pragma once

#include <string>
#include <vector>

#include "device_probe/host_report.h"

/// The files to try for a library, best first. `packages` are folders of Python packages. The
/// copies in wheels come before the system's, since those are the ones that frameworks load.
namespace hvdrun::device_probe {

/// The file that the variable `name` holds, if it is set, or else `usual`.
std::vector<std::string> chosen_or(const char* name, std::vector<std::string> usual);

/// NCCL or RCCL.
std::vector<std::string> collectives_files(Vendor vendor, const std::vector<std::string>& packages);

/// NVRTC or hipRTC.
std::vector<std::string> compiler_files(Vendor vendor, const std::vector<std::string>& packages);

}  // namespace hvdrun::device_probe
