#pragma once

#include <cstdint>
#include <string>

/// Keeping the jobs of one place within bounds. A full count reads every job's folder, so it is
/// made only when a bound may have been passed, and then clears a fifth of the room.
namespace hvdrun::record {

inline constexpr size_t kMostJobs = 200;

/// Whether `place` has more than kMostJobs. It reads one folder.
bool has_too_many_jobs(const std::string& place);

/// Whether a log is so large that it calls for prune(). Smaller ones fit in the cleared room.
bool is_large_log(uint64_t bytes, uint64_t total_limit);

/// Removes the jobs that ended longest ago, and of the next oldest their logs. It spares the job
/// `own_id`, those that may still run, and those of a later hvdrun.
void prune(const std::string& place, uint64_t total_limit, const std::string& own_id);

}  // namespace hvdrun::record
