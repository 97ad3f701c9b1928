#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Returns nullopt outside an LSF job. Throws InputError if the job's variables or files are
/// unusable.
std::optional<Allocation> lsf_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
