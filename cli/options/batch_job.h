#pragma once

#include "cli/options/options.h"

namespace hvdrun::cli {

/// Removes discovery::stray_variables() from `environment`, and from this process, whose children
/// would inherit them. Call it before any thread exists.
void drop_stray_variables(launcher::Environment& environment);

/// Fills in `job.batch` inside a batch job, and has agents start through the program of PBS, LSF or
/// Grid Engine where it can reach the hosts and the user chose no other way.
void fit_to_batch_job(const Options& options, launcher::JobSpec& job);

}  // namespace hvdrun::cli
