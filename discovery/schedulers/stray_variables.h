#pragma once

#include <string>
#include <vector>

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// The variables of a batch job that would mislead hvdrun or its ranks: those that describe the
/// Slurm job or the pod from which it was submitted, and PBS's default for OMP_NUM_THREADS. There
/// are none outside a batch job, or if its allocation cannot be read.
std::vector<std::string> stray_variables(const Environment& environment);

}  // namespace hvdrun::discovery
