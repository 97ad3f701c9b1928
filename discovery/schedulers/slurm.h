#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// The nodes of the Slurm job, or of the step if srun started this process. Nothing outside a job.
/// It asks the controller for the GPUs. Throws InputError if the variables are unusable.
std::optional<Allocation> slurm_allocation(const Environment& environment);

/// Why Slurm is stopping this job, as in "Slurm pre-empted the job". Empty if it is not, or if the
/// controller does not answer.
std::string why_slurm_stops(const Environment& environment);

}  // namespace hvdrun::discovery
