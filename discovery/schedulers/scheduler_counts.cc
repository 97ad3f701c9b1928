#include "discovery/schedulers/scheduler_counts.h"

#include "device_probe/gpu_grant.h"

namespace hvdrun::discovery {

bool has_own_gpus(const Environment& environment) {
  return !device_probe::read_gpu_grant(environment).gpus().empty();
}

void settle_slots(HostList& list, bool job_has_gpus) {
  for (Host& host : list.hosts) {
    host.slots = host.slots.value_or(1);
    if (!job_has_gpus || host.slots == 0) continue;
    host.slots_without_gpus = *host.slots;
    host.slots.reset();
  }
}

}  // namespace hvdrun::discovery
