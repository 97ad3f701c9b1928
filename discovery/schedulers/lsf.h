#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Nothing outside an LSF job. Throws InputError if its variables or files are unusable.
std::optional<Allocation> lsf_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
