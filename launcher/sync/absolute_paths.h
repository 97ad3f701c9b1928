#pragma once

#include "launcher/spec/job_spec.h"
#include "launcher/sync/folder_snapshot.h"

namespace hvdrun::launcher {

/// Throws InputError if the command uses an absolute path for something that --sync sends. On a
/// host that runs in a copy, such a path is missing or points to an old checkout.
void refuse_absolute_paths(const JobSpec& spec, const sync::FolderSnapshot& snapshot);

}  // namespace hvdrun::launcher
