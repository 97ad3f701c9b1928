#include "discovery/schedulers/slurm_step.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/setting.h"
#include "base/text.h"

namespace hvdrun::discovery {
namespace {

// Slurm numbers the batch step and salloc's interactive step from here up.
constexpr int64_t kFirstSpecialStep = 0xfffffff0;

/// A script that was submitted from inside a step inherits that step's variables. The title of its
/// parent process, "slurmstepd: [7.batch]", tells the truth.
bool is_batch_script(int64_t task_pid) {
  const std::string stat = read_file(sformat("/proc/{}/stat", task_pid)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1));
  return fields.size() > 1 &&
         contains(read_file(sformat("/proc/{}/cmdline", fields[1])).value_or(""), ".batch]");
}

}  // namespace

std::optional<SlurmStep> own_slurm_step(const Environment& environment) {
  const auto value = [&](const char* name) { return value_of(environment, name); };
  const int64_t task_pid = parse_integer(value("SLURM_TASK_PID")).value_or(0);
  for (const char* name : {"SLURM_STEP_NODELIST", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}) {
    if (value(name).empty()) return std::nullopt;
  }
  if (parse_integer(value("SLURM_STEP_ID")) >= kFirstSpecialStep || is_batch_script(task_pid)) {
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
  step.interactive = !value("SLURM_PTY_PORT").empty() && task_pid != ::getpid() &&
                     Fd(::open("/dev/tty", O_RDONLY | O_CLOEXEC));
  return step;
}

}  // namespace hvdrun::discovery
