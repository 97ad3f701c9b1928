#pragma once

#include "cli/options/command.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::cli {

/// Declares --sync and the flags that go with it.
void add_sync_flags(Command& command, launcher::JobSpec& job);

}  // namespace hvdrun::cli
