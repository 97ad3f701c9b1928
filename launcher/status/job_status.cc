#include "launcher/status/job_status.h"

#include <algorithm>

namespace hvdrun::launcher {

std::vector<int> stragglers_of(const JobStatus& job) {
  constexpr double kNoticeableSeconds = 2;
  std::vector<double> waited;
  size_t held_up = 0;
  size_t running = 0;
  for (const RankRow& row : job.ranks) {
    if (row.stage != RankRow::Stage::kExited) ++running;
    if (!row.status) continue;
    if (row.status->initialized) waited.push_back(row.status->waited_seconds);
    if (row.status->waiting_seconds >= kNoticeableSeconds) ++held_up;
  }
  std::sort(waited.begin(), waited.end());
  const double usual = waited.empty() ? 0 : waited[waited.size() / 2];

  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const auto& status = job.ranks[rank].status;
    const RankRow::Stage stage = job.ranks[rank].stage;
    if (stage == RankRow::Stage::kExited) continue;
    const bool absent_now = stage == RankRow::Stage::kBeforeInit
                                ? held_up > 0
                                : 2 * held_up >= running && (!status || status->waiting_in.empty());
    const bool late_as_a_rule = status && status->initialized &&
                                status->waited_seconds < usual / 2 &&
                                usual - status->waited_seconds >=
                                    std::max(kNoticeableSeconds, status->running_seconds / 10);
    if (absent_now || late_as_a_rule || job.ranks[rank].awaited) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace hvdrun::launcher
