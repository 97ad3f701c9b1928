#pragma once

#include <string>

#include "launcher/status/job_status.h"

namespace hvdrun::cli {

/// Past a screenful it lists only the ranks worth a look, unless `all_ranks`.
std::string status_text(const launcher::JobStatus& job, bool all_ranks);

}  // namespace hvdrun::cli
