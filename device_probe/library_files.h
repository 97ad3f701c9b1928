#pragma once

#include <string>
#include <vector>

#include "device_probe/host_report.h"

/// These functions list the files to try when loading a library, best first. `packages` are folders
/// of Python packages. Copies from wheels come before the system's, because frameworks load the
/// wheels' copies.
namespace hvdrun::device_probe {

/// Returns only the file that the environment variable `name` names, if it is set, or else `usual`.
std::vector<std::string> chosen_or(const char* name, std::vector<std::string> usual);

/// NCCL or RCCL.
std::vector<std::string> collectives_files(Vendor vendor, const std::vector<std::string>& packages);

/// NVRTC or hipRTC.
std::vector<std::string> compiler_files(Vendor vendor, const std::vector<std::string>& packages);

}  // namespace hvdrun::device_probe
