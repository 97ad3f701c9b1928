#include "launcher/record/pruning.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/record/job_folder.h"

namespace hvdrun::record {
namespace {

// A launcher that is silent, or has written no record yet, may only be suspended.
constexpr double kWaitLimitSeconds = 24 * 3600;

struct Candidate {
  JobFolder folder;
  double last_seen = 0;
  uint64_t log_bytes = 0;
};

struct stat status_of(const std::string& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return status;
}

uint64_t log_bytes_of(const JobFolder& folder) {
  uint64_t bytes = 0;
  for (const int64_t number : folder.segments()) {
    bytes += status_of(folder.segment_path(number)).st_size;
  }
  return bytes;
}

/// Returns nothing if the job must not be pruned.
std::optional<double> time_of_end(const JobFolder& folder) try {
  const auto job = folder.read();
  if (job && job->state == JobState::kRunning) return std::nullopt;
  if (job && job->state != JobState::kSilent) return job->last_seen;
  const double seen = job ? job->last_seen : static_cast<double>(status_of(folder.path()).st_mtime);
  return wall_time() - seen > kWaitLimitSeconds ? std::optional(seen) : std::nullopt;
} catch (const NewerFormat&) {
  return std::nullopt;
}

}  // namespace

bool has_too_many_jobs(const std::string& root) { return JobFolder::list(root).size() > kMostJobs; }

bool is_large_log(uint64_t bytes, uint64_t total_limit) {
  return bytes > total_limit / 5 / kMostJobs;
}

void prune(const std::string& root, uint64_t total_limit, const std::string& own_id) {
  const std::vector<JobFolder> folders = JobFolder::list(root);
  std::vector<Candidate> candidates;
  uint64_t total = 0;
  for (const JobFolder& folder : folders) {
    const uint64_t bytes = log_bytes_of(folder);
    total += bytes;
    if (folder.id() == own_id) continue;
    if (const auto ended = time_of_end(folder)) candidates.push_back({folder, *ended, bytes});
  }
  std::ranges::sort(candidates, {}, &Candidate::last_seen);

  size_t excess_jobs = folders.size() > kMostJobs ? folders.size() - kMostJobs / 5 * 4 : 0;
  for (const auto& [folder, last_seen, log_bytes] : candidates) {
    if (excess_jobs > 0) {
      --excess_jobs;
      folder.remove();
    } else if (total > total_limit / 5 * 4 && is_large_log(log_bytes, total_limit)) {
      for (const int64_t number : folder.segments()) ::unlink(folder.segment_path(number).c_str());
    } else {
      continue;
    }
    total -= log_bytes;
  }
}

}  // namespace hvdrun::record
