#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "runtime/bench/figures.h"

namespace hvdrun::bench {

/// An allreduce to measure, with tensors of one size on one kind of device. Both functions throw
/// Error.
struct AllreduceTrial {
  /// Sums across the ranks, and returns when the device has the result.
  std::function<void()> run;
  /// Whether the result of the first run is right.
  std::function<bool()> is_right;
};

struct TrialPlan {
  int32_t process_set = 0;
  std::span<const int64_t> sizes;  ///< in bytes, ascending
  /// In seconds. Once an allreduce of 1 MiB or more takes longer than this, larger sizes are
  /// skipped.
  double long_enough = 0;
};

/// All members of the process set must make this call, and all get the same figures. Throws Error.
std::vector<AllreduceFigures> time_allreduces(
    const TrialPlan& plan, const std::function<AllreduceTrial(size_t count)>& prepare);

template <typename Work>
double seconds_for(Work work) {
  const TimePoint start = Clock::now();
  work();
  return to_seconds(Clock::now() - start);
}

}  // namespace hvdrun::bench
