#pragma once

#include <string>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// The process that Slurm started, a batch script or a task of srun, which is this process or one
/// of its ancestors. A job inherits the variables of the job that submitted it, so some facts can
/// be learned only by inspecting that process in /proc. If it is not visible there, every method
/// returns false.
class SlurmTask {
 public:
  explicit SlurmTask(const Environment& environment);

  [[nodiscard]] bool is_this_process() const;
  [[nodiscard]] bool is_batch_script() const;
  [[nodiscard]] bool has_terminal() const;
  /// Whether the variable was set when the task started.
  [[nodiscard]] bool started_with(const std::string& variable) const;
  /// Whether this process still has the task's CPUs, priority and mounts, which taskset, nice and
  /// containers change.
  [[nodiscard]] bool runs_like_this_process() const;

 private:
  /// A field of /proc/PID/stat, counted from the one after the name.
  [[nodiscard]] std::string stat_field(size_t index) const;

  int pid_;
};

/// Whether this process is a rank of hvdrun or torchrun, or was started by such a rank. A
/// scheduler's or a pod's variables then describe the outer job.
bool inside_a_rank(const Environment& environment);

}  // namespace hvdrun::discovery
