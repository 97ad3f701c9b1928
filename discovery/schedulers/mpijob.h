#pragma once

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Whether this process runs in the launcher pod of an MPIJob, or of a TrainJob with Kubeflow
/// Trainer's MPI runtime. The job's other pods may not have started yet.
bool is_mpijob_launcher(const Environment& environment);

}  // namespace hvdrun::discovery
