#include "launcher/spec/grace.h"

#include <utility>

#include "discovery/schedulers/allocation.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAfterFailure = 5s;
// The same as torchrun.
constexpr Duration kAfterSignal = 30s;
// A scheduler kills the job itself when the notice that it gave runs out, and a job cannot read
// how long that is. This limit is for a signal that no such kill follows.
constexpr Duration kUnderScheduler = 1h;

/// A variable that a scheduler sets in its jobs, and the scheduler's name.
constexpr std::pair<const char*, const char*> kBatchSchedulers[] = {
    {"SLURM_JOB_ID", "Slurm"},
    {"SLURM_JOB_NODELIST", "Slurm"},
    {"PBS_JOBID", "PBS"},
    {"PBS_NODEFILE", "PBS"},
    {"LSB_JOBID", "LSF"},
    {"LSB_MCPU_HOSTS", "LSF"},
    {"SGE_JOB_SPOOL_DIR", "Grid Engine"},
    {"PE_HOSTFILE", "Grid Engine"}};

}  // namespace

std::string batch_scheduler_of(const JobSpec& spec) {
  for (const auto& [variable, name] : kBatchSchedulers) {
    if (spec.inherited_environment.contains(variable)) return name;
  }
  return "";
}

Grace grace_of(const JobSpec& spec) {
  if (spec.grace_time) return {*spec.grace_time, *spec.grace_time, "--grace-time"};
  const Environment& environment = spec.inherited_environment;
  if (const std::string scheduler = batch_scheduler_of(spec); !scheduler.empty()) {
    return {kAfterFailure, kUnderScheduler, "the default under " + scheduler};
  }
  if (environment.contains("KUBERNETES_SERVICE_HOST") ||
      discovery::is_mpijob_launcher(environment)) {
    return {kAfterFailure, kUnderScheduler, "the default in a pod"};
  }
  return {kAfterFailure, kAfterSignal, ""};
}

}  // namespace hvdrun::launcher
