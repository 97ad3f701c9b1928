#pragma once

#include "base/clock.h"

/// While a rank is at a breakpoint, each agent of the job keeps a marker file, and the stall limits
/// are paused. Both functions are thread-safe, and cost one system call.
namespace hvdrun::runtime {

bool is_being_debugged();

/// The latest time at which either function found the marker, this call included.
TimePoint last_debugged();

}  // namespace hvdrun::runtime
