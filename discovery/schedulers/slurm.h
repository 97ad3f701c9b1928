#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Returns an allocation with only the names of the Slurm job's nodes, read from its variables.
/// Returns nullopt outside a Slurm job, or inside a rank of another launcher. Throws InputError.
std::optional<Allocation> slurm_node_names(const Environment& environment);

/// Returns the Slurm job's nodes, with their slots and how to start processes on them. If srun
/// started this process, returns only the nodes of its step. Call it only inside a Slurm job. It
/// queries Slurm's controller, and throws InputError if the variables are unusable.
Allocation slurm_allocation(const Environment& environment);

/// Returns why Slurm is stopping this job, as in "Slurm pre-empted the job". Returns "" if Slurm is
/// not stopping the job, or if its controller does not answer.
std::string why_slurm_stops(const Environment& environment);

}  // namespace hvdrun::discovery
