#include "discovery/schedulers/slurm_task.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "base/fd.h"
#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"
#include "contract/variables.h"

namespace hvdrun::discovery {
namespace {

constexpr size_t kParentField = 1;
constexpr size_t kTerminalField = 4;

std::string process_file(const std::string& pid, const char* name) {
  return read_file(sformat("/proc/{}/{}", pid, name)).value_or("");
}

}  // namespace

SlurmTask::SlurmTask(const Environment& environment)
    : pid_(static_cast<int>(parse_integer(value_of(environment, "SLURM_TASK_PID")).value_or(-1))) {}

std::string SlurmTask::stat_field(size_t index) const {
  const std::vector<std::string> fields = process_stat_fields(pid_);
  return index < fields.size() ? fields[index] : "0";
}

bool SlurmTask::is_this_process() const { return pid_ == ::getpid(); }

// The batch script's parent has a process title such as "slurmstepd: [7.batch]".
bool SlurmTask::is_batch_script() const {
  return contains(process_file(stat_field(kParentField), "cmdline"), ".batch]");
}

bool SlurmTask::has_terminal() const { return stat_field(kTerminalField) != "0"; }

bool SlurmTask::started_with(const std::string& variable) const {
  return contains('\0' + process_file(std::to_string(pid_), "environ"), '\0' + variable + "=");
}

bool SlurmTask::runs_like_this_process() const {
  cpu_set_t own{};
  cpu_set_t task{};
  std::error_code unseen;
  return std::filesystem::equivalent("/proc/self/ns/mnt", sformat("/proc/{}/ns/mnt", pid_),
                                     unseen) &&
         ::sched_getaffinity(0, sizeof own, &own) ==
             ::sched_getaffinity(pid_, sizeof task, &task) &&
         CPU_EQUAL(&own, &task) &&
         ::getpriority(PRIO_PROCESS, 0) == ::getpriority(PRIO_PROCESS, pid_);
}

bool inside_a_rank(const Environment& environment) {
  // A Slurm job that a rank has submitted inherits the rank's variables. But hvdrun's
  // ranks have no SLURM_PROCID, and torchrun sets its run id only after the Slurm task has started.
  if (first_set(environment, {contract::kJobIdVariable}) &&
      !first_set(environment, {"SLURM_PROCID"})) {
    return true;
  }
  constexpr char kTorchrun[] = "TORCHELASTIC_RUN_ID";
  return first_set(environment, {kTorchrun}) && !SlurmTask(environment).started_with(kTorchrun);
}

}  // namespace hvdrun::discovery
