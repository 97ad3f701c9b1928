#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Returns nullopt outside a Grid Engine job. Throws InputError if the job's variables or files are
/// unusable.
std::optional<Allocation> grid_engine_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
