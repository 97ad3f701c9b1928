#pragma once

#include <vector>

namespace hvdrun::launcher {

using CpuList = std::vector<int>;

/// Divides `cores`, each a list of hardware threads, among the ranks of a host. `nearby[i]` holds
/// the CPUs near rank i's GPU, and is empty if it has none or they are unknown. Ranks get whole
/// cores where there are enough, and overlap only where there are fewer CPUs than ranks.
std::vector<CpuList> share_cpus(const std::vector<CpuList>& cores,
                                const std::vector<CpuList>& nearby);

}  // namespace hvdrun::launcher
