#pragma once

#include <string>
#include <vector>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Returns the variables in a batch job that would mislead hvdrun or its ranks: those inherited
/// from the Slurm job or the pod that submitted the batch job, and PBS's default for
/// OMP_NUM_THREADS. Returns none outside a batch job, or if the allocation cannot be read.
std::vector<std::string> stray_variables(const Environment& environment);

}  // namespace hvdrun::discovery
