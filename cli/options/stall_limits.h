#pragma once

#include "launcher/spec/job_spec.h"

namespace hvdrun::cli {

/// Reads the HOROVOD_STALL_ variables that the job's ranks will get, so that the launcher and the
/// runtime keep to the same limits. Throws InputError.
launcher::StallLimits stall_limits(const launcher::JobSpec& job);

}  // namespace hvdrun::cli
