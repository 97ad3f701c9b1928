#pragma once

#include <algorithm>

#include "base/clock.h"

namespace hvdrun::runtime {

/// Use this for a deadline that goes to a condition variable and may be TimePoint::max(). In a
/// build for a glibc before 2.30, the wait converts it to wall-clock time. That overflows, and the
/// wait then spins for ever without releasing its lock.
inline TimePoint within_a_century(TimePoint deadline) {
  return std::min(deadline, TimePoint(std::chrono::years(100)));
}

}  // namespace hvdrun::runtime
