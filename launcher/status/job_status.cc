#include "launcher/status/job_status.h"

#include <algorithm>

namespace hvdrun::launcher {

std::vector<int> stragglers_of(const JobStatus& job) {
  constexpr double kNoticeableSeconds = 2;
  std::vector<double> waited;
  size_t held_up = 0;
  for (const RankRow& row : job.ranks) {
    if (!row.status) continue;
    waited.push_back(row.status->waited_seconds);
    if (row.status->waiting_seconds >= kNoticeableSeconds) ++held_up;
  }
  if (waited.empty()) return {};
  std::sort(waited.begin(), waited.end());
  const double usual = waited[waited.size() / 2];

  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const std::optional<contract::RankStatus>& status = job.ranks[rank].status;
    const bool absent_now =
        2 * held_up >= job.ranks.size() && (!status || status->waiting_in.empty());
    const bool late_as_a_rule = status && status->waited_seconds < usual / 2 &&
                                usual - status->waited_seconds >=
                                    std::max(kNoticeableSeconds, status->running_seconds / 10);
    if (absent_now || late_as_a_rule) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace hvdrun::launcher
