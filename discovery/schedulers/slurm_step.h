#pragma once

#include <optional>
#include <string>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// The job step that this process runs in, if srun started it.
struct SlurmStep {
  std::string job_id;
  std::string step_id;
  HostList nodes;
  int tasks = 1;
  /// This task's number among them.
  int task = 0;
  /// The step's GPUs on this node.
  int gpus = 0;
  /// Someone typed the command into the shell of `srun --pty`, so no other task runs it.
  bool interactive = false;
};

/// Nothing in a batch script or in salloc's shell. Throws InputError.
std::optional<SlurmStep> own_slurm_step(const Environment& environment);

}  // namespace hvdrun::discovery
