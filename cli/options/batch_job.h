#pragma once

#include "cli/options/options.h"

namespace hvdrun::cli {

/// Removes discovery::stray_variables() from `environment`, and from this process, whose children
/// would inherit them. Call it before any thread exists.
void drop_stray_variables(launcher::Environment& environment);

/// Inside a batch job, fills in `job.batch`. Under PBS, LSF or Grid Engine, it also makes agents
/// start through the scheduler's remote execution program, if that program can reach all hosts and
/// the user chose no other transport.
void fit_to_batch_job(const Options& options, launcher::JobSpec& job);

}  // namespace hvdrun::cli
