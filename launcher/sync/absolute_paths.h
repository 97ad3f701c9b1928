#pragma once

#include "launcher/spec/job_spec.h"
#include "launcher/sync/snapshot.h"

namespace hvdrun::launcher {

/// Throws InputError if the command names, by its absolute path, something that --sync sends. On a
/// host with a copy that path leads to nothing, or to an old checkout.
void refuse_absolute_paths(const JobSpec& spec, const sync::Snapshot& snapshot);

}  // namespace hvdrun::launcher
