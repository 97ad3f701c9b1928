#pragma once

#include <cstdint>

namespace hvdrun::agent {

/// How many processes the kernel has killed for lack of memory: in this process's control group if
/// that can be read, else on the whole machine. Only a change in the number means anything.
uint64_t out_of_memory_kills();

}  // namespace hvdrun::agent
