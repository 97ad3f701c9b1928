#pragma once

#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {

/// Returns nullopt outside a job of OpenPBS, PBS Professional or Torque. Throws InputError if the
/// job's variables or files are unusable.
std::optional<Allocation> pbs_allocation(const Environment& environment);

}  // namespace hvdrun::discovery
