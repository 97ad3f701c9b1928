#pragma once

#include <optional>
#include <vector>

#include "device_probe/system_files.h"

namespace hvdrun::device_probe {

/// The CPUs that the calling thread may run on.
std::vector<int> allowed_cpus();

/// The lowest CPU quota, in cores, of this process's cgroup (v1 or v2) and its ancestors.
std::optional<double> cpu_quota(const SystemFiles& files);

/// Groups `cpus` (hardware threads) by physical core. The cores of one socket are adjacent in the
/// result.
std::vector<std::vector<int>> group_by_core(const SystemFiles& files, const std::vector<int>& cpus);

/// The number of cores with an allowed CPU, or the quota rounded up if that is lower. At least 1.
int usable_cores(const SystemFiles& files = SystemFiles());

}  // namespace hvdrun::device_probe
