#pragma once

#include <string>
#include <vector>

#include "launcher/record/job_folder.h"

/// What `hvdrun status` says from the jobs' records.
namespace hvdrun::cli {

/// "starting", "running", "succeeded", "stopped", "failed" or "lost".
std::string state_word(const record::FoundJob& job);

/// A table with a row for each job that runs and for the latest others, or for all.
std::string recent_text(const std::vector<record::FoundJob>& jobs, bool all);

/// All that is known of one job.
std::string record_text(const record::FoundJob& job);

}  // namespace hvdrun::cli
