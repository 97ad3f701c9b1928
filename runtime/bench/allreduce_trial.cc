#include "runtime/bench/allreduce_trial.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "runtime/bench/calls.h"

namespace hvdrun::bench {
namespace {

constexpr double kBatchSeconds = 0.05;

/// Returns the slowest rank's time on all ranks.
double time_per_call(const AllreduceTrial& trial, int calls, int32_t process_set) {
  barrier(process_set);
  auto time = static_cast<float>(seconds_for([&] {
    for (int i = 0; i < calls; ++i) trial.run();
  }));
  allreduce({&time, 1}, HVDRUN_MAX, process_set);
  return static_cast<double>(time) / calls;
}

double median_time_per_call(const AllreduceTrial& trial, int32_t process_set) {
  const int calls = 1 + static_cast<int>(kBatchSeconds / time_per_call(trial, 1, process_set));
  double times[5];
  for (double& time : times) time = time_per_call(trial, calls, process_set);
  std::ranges::sort(times);
  return times[2];
}

}  // namespace

std::vector<AllreduceFigures> time_allreduces(
    const TrialPlan& plan, const std::function<AllreduceTrial(size_t count)>& prepare) {
  std::vector<AllreduceFigures> figures;
  for (const int64_t bytes : plan.sizes) {
    const AllreduceTrial trial = prepare(bytes / sizeof(float));
    double time = time_per_call(trial, 1, plan.process_set);
    if (!trial.is_right()) {
      throw Error(sformat("an allreduce of {} bytes gave a wrong result", bytes));
    }
    const bool is_large = bytes >= 1 << 20;
    // On a very slow network, repeating it would take minutes.
    if (!is_large || time <= 0.5) time = median_time_per_call(trial, plan.process_set);
    figures.push_back({bytes, time});
    if (is_large && time > plan.long_enough) break;
  }
  return figures;
}

}  // namespace hvdrun::bench
