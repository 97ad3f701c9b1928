#pragma once

#include <cstdint>
#include <string>

/// Limits the number of job folders under one `root`, and the total size of their logs. prune()
/// reads every job's folder, so it is called only when a limit may have been passed, and then
/// prunes to four fifths of the limit.
namespace hvdrun::record {

inline constexpr size_t kMostJobs = 200;

/// Whether `root` has more than kMostJobs jobs. Lists only `root` itself.
bool has_too_many_jobs(const std::string& root);

/// Whether a log is large enough to call for prune(). Smaller logs together fit in the fifth of
/// `total_limit` that prune() frees.
bool is_large_log(uint64_t bytes, uint64_t total_limit);

/// Removes the jobs that ended longest ago if there are too many, and then the large logs of the
/// next oldest jobs if the total size requires it. Spares the job `own_id`, jobs that may still be
/// running, and jobs of a newer version of hvdrun.
void prune(const std::string& root, uint64_t total_limit, const std::string& own_id);

}  // namespace hvdrun::record
