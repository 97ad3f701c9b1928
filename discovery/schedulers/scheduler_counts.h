#pragma once

#include "discovery/schedulers/variables.h"

namespace hvdrun::discovery {

/// Whether the scheduler gave the job GPUs on this host, through a visibility mask or by naming
/// them.
bool has_own_gpus(const Environment& environment);

/// Converts a scheduler's CPU counts into slots. If `job_has_gpus`, each host gets one slot per
/// GPU, and the count applies only to hosts without GPUs. Otherwise the count always applies,
/// because GPUs that a host shows may belong to another job. A host that is listed without a count
/// has a count of 1.
void settle_slots(HostList& list, bool job_has_gpus);

}  // namespace hvdrun::discovery
