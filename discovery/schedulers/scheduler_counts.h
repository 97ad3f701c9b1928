#pragma once

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Whether the scheduler has set a mask that leaves GPUs, or has named GPUs, on this host.
bool has_own_gpus(const Environment& environment);

/// Gives slots to the hosts of a scheduler that counts CPUs: one for each GPU in a job with GPUs,
/// and otherwise the count. In a job that is not known to have GPUs, those that a host shows may
/// be another job's. A host that is listed once without a count has a count of 1.
void settle_slots(HostList& list, bool job_has_gpus);

}  // namespace hvdrun::discovery
