#pragma once

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Whether this is the launcher pod of an MPIJob, or of a TrainJob with Kubeflow Trainer's MPI
/// runtime. Its workers may not be up yet.
bool is_mpijob_launcher(const Environment& environment);

}  // namespace hvdrun::discovery
