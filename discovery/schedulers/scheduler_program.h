#pragma once

#include <string>
#include <vector>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// The program as Allocation::remote_exec holds it, or nothing if it is not installed. A batch
/// job's PATH is often bare, so the scheduler's own `folders` are searched after it.
std::vector<std::string> find_scheduler_program(const Environment& environment,
                                                const std::string& name,
                                                const std::vector<std::string>& folders);

}  // namespace hvdrun::discovery
