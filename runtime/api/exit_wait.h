#pragma once

#include <vector>

#include "runtime/engine/engine.h"

namespace hvdrun::runtime {

/// Blocks a process that is exiting with status 0 until the other ranks of these engines no longer
/// need it. The engines must already be stopped. If those ranks stall, the process exits with a
/// failure status.
void wait_at_exit(const std::vector<Engine*>& engines, Exit::Kind kind);

}  // namespace hvdrun::runtime
