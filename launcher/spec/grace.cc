#include "launcher/spec/grace.h"

#include <utility>

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAfterFailure = 5s;
// The same as torchrun.
constexpr Duration kAfterSignal = 30s;
// A scheduler kills the job itself when the notice that it gave runs out, and a job cannot read
// how long that is. This limit is for a signal that no such kill follows.
constexpr Duration kUnderScheduler = 1h;

/// A variable that each scheduler sets in all of its jobs, and the scheduler's name.
constexpr std::pair<const char*, const char*> kSchedulers[] = {
    {"SLURM_JOB_ID", "Slurm"},
    {"PBS_JOBID", "PBS"},
    {"LSB_JOBID", "LSF"},
    {"SGE_JOB_SPOOL_DIR", "Grid Engine"},
    {"KUBERNETES_SERVICE_HOST", "Kubernetes"}};

}  // namespace

Grace grace_of(const JobSpec& spec) {
  if (spec.grace_time) return {*spec.grace_time, *spec.grace_time, "--grace-time"};
  for (const auto& [variable, name] : kSchedulers) {
    if (!spec.inherited_environment.contains(variable)) continue;
    return {kAfterFailure, kUnderScheduler, std::string("the default under ") + name};
  }
  return {kAfterFailure, kAfterSignal, ""};
}

}  // namespace hvdrun::launcher
