#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Nothing outside a Slurm job. Throws InputError if its variables are unusable.
std::optional<Allocation> slurm_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
