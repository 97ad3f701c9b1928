#pragma once

#include "cli/options/options.h"

namespace hvdrun::cli {

/// If the job's program is a Python script or module, puts an interpreter in front of it, as
/// torchrun does. Also records in `job.torchrun` whether this is a torchrun-style command line. It
/// may read the start of the script, but runs nothing. Throws InputError.
void choose_interpreter(const ProgramFlags& flags, launcher::JobSpec& job);

}  // namespace hvdrun::cli
