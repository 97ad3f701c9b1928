#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Nothing outside a Grid Engine job. Throws InputError if its variables or files are unusable.
std::optional<Allocation> grid_engine_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
