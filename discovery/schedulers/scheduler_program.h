#pragma once

#include <string>
#include <vector>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Returns the program's path as a command for Allocation::remote_exec, or an empty vector if it is
/// not installed. A batch job's PATH is often minimal, so the scheduler's own `folders` are
/// searched after PATH.
std::vector<std::string> find_scheduler_program(const Environment& environment,
                                                const std::string& name,
                                                const std::vector<std::string>& folders);

}  // namespace hvdrun::discovery
