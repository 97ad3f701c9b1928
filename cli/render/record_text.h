#pragma once

#include <string>
#include <vector>

#include "launcher/record/job_folder.h"

/// The output of `hvdrun status` that comes from the job records on disk.
namespace hvdrun::cli {

/// "starting", "running", "succeeded", "stopped", "failed" or "lost".
std::string state_word(const record::FoundJob& job);

/// A table of the running jobs and the most recent other jobs, or of every job if `all` is set.
std::string recent_text(const std::vector<record::FoundJob>& jobs, bool all);

/// All that is known of one job.
std::string record_text(const record::FoundJob& job);

}  // namespace hvdrun::cli
