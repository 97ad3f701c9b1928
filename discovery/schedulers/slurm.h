#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Only the names of the Slurm job's nodes, from its variables. Nothing outside a job, or
/// inside a rank of another launcher. Throws InputError.
std::optional<Allocation> slurm_node_names(const Environment& environment);

/// Inside a Slurm job: its nodes, or its step's if srun started this process, with their slots and
/// the way to reach them. It asks the controller. Throws InputError if the variables are unusable.
Allocation slurm_allocation(const Environment& environment);

/// Why Slurm is stopping this job, as in "Slurm pre-empted the job". Empty if it is not, or if the
/// controller does not answer.
std::string why_slurm_stops(const Environment& environment);

}  // namespace hvdrun::discovery
