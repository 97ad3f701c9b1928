#pragma once

#include <string>

#include "launcher/status/job_status.h"

namespace hvdrun::cli {

/// Where each rank is in its program. Ranks with the same main stack are shown together:
/// stragglers first, then the smaller groups. Unless `whole`, long runs of library frames and the
/// stacks of other threads are cut short.
std::string stacks_text(const launcher::JobStatus& job, bool whole);

}  // namespace hvdrun::cli
