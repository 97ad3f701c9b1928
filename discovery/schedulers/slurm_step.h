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
  /// This task's index within the step.
  int task = 0;
  /// The number of GPUs that the step has on this node.
  int gpus = 0;
  /// Whether the command was typed into the shell of `srun --pty`, so that no other task runs it.
  bool interactive = false;
};

/// Returns nullopt unless srun started this process, so also in a batch script or in salloc's
/// shell. Throws InputError.
std::optional<SlurmStep> own_slurm_step(const Environment& environment);

}  // namespace hvdrun::discovery
