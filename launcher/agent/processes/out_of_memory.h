#pragma once

#include <cstdint>

namespace hvdrun::agent {

/// Returns how many processes the kernel's OOM killer has killed: in this process's cgroup if that
/// can be read, else on the whole machine. Only the difference between two calls is meaningful.
uint64_t out_of_memory_kills();

}  // namespace hvdrun::agent
