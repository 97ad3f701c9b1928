#include "discovery/schedulers/slurm_step.h"

#include "base/setting.h"
#include "base/text.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::discovery {
namespace {

// Slurm numbers the batch step and salloc's interactive step from here up.
constexpr int64_t kFirstSpecialStep = 0xfffffff0;

}  // namespace

std::optional<SlurmStep> own_slurm_step(const Environment& environment) {
  const auto value = [&](const char* name) { return value_of(environment, name); };
  const SlurmTask task(environment);
  for (const char* name : {"SLURM_STEP_NODELIST", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}) {
    if (value(name).empty()) return std::nullopt;
  }
  if (parse_integer(value("SLURM_STEP_ID")) >= kFirstSpecialStep || task.is_batch_script()) {
    return std::nullopt;
  }
  const auto number = [&](const char* name, int least, int most) {
    return static_cast<int>(read_whole_number(name, value(name), least, most));
  };
  SlurmStep step{.job_id = value("SLURM_JOB_ID"),
                 .step_id = value("SLURM_STEP_ID"),
                 .nodes = parse_host_list(value("SLURM_STEP_NODELIST"), "SLURM_STEP_NODELIST"),
                 .tasks = number("SLURM_STEP_NUM_TASKS", 1, INT32_MAX)};
  step.task = number("SLURM_PROCID", 0, step.tasks - 1);
  if (!value("SLURM_GPUS_ON_NODE").empty()) step.gpus = number("SLURM_GPUS_ON_NODE", 0, kMaxSlots);
  // SLURM_PTY_PORT is inherited too, so it counts only where there is a terminal.
  step.interactive =
      !value("SLURM_PTY_PORT").empty() && task.has_terminal() && !task.is_this_process();
  return step;
}

}  // namespace hvdrun::discovery
