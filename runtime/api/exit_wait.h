#pragma once

#include <vector>

#include "runtime/engine/engine.h"

namespace hvdrun::runtime {

/// Holds back a process that exits with 0 until the other ranks of these engines no longer need it.
/// The engines have been stopped. If those ranks stall, the process exits with a failure.
void wait_at_exit(const std::vector<Engine*>& engines, Exit::Kind kind);

}  // namespace hvdrun::runtime
