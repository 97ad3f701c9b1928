#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hvdrun {

/// The fields of /proc/PID/stat that follow the process's name: its state, its parent, and so on.
/// Empty if the process is gone or cannot be seen.
std::vector<std::string> process_stat_fields(int64_t pid);

}  // namespace hvdrun
