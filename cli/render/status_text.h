#pragma once

#include <string>

#include "launcher/status/job_status.h"

namespace hvdrun::cli {

/// The table of `hvdrun status`. Unless `all_ranks` is set, it is limited to a screenful, and
/// stragglers and unresponsive ranks are chosen first.
std::string status_text(const launcher::JobStatus& job, bool all_ranks);

}  // namespace hvdrun::cli
