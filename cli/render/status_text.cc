#include "cli/render/status_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "cli/render/table.h"

namespace hvdrun::cli {
namespace {

using Stage = launcher::RankRow::Stage;

constexpr size_t kMostRows = 24;

std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

std::string activity_of(const launcher::RankRow& row) {
  if (row.stage == Stage::kBeforeInit) return "has not called hvdrun's init";
  if (row.stage == Stage::kExited) return "has exited";
  if (!row.status) return "no answer: stopped, or its program has ended";
  const contract::RankStatus& status = *row.status;
  if (status.waiting_in.empty()) return status.initialized ? "running" : "running, after shutdown";
  return sformat("{:.1f} s in {}", status.waiting_seconds, printable(status.waiting_in));
}

Row row_of(int rank, const launcher::RankRow& row, bool straggles) {
  const std::string name = sformat("{}{}", rank, straggles ? " *" : "");
  if (!row.status || !row.status->initialized) {
    return {name, row.host, "-", "-", "-", activity_of(row)};
  }
  const contract::RankStatus& status = *row.status;
  const double share =
      status.running_seconds > 0 ? 100 * status.waited_seconds / status.running_seconds : 0;
  return {name,
          row.host,
          status.device,
          std::to_string(status.operations),
          sformat("{:.1f} s ({:.0f}%)", status.waited_seconds, share),
          activity_of(row)};
}

/// Stragglers first, then the silent, then the first few.
std::vector<int> ranks_to_show(const launcher::JobStatus& job, const std::vector<int>& stragglers,
                               size_t most) {
  std::vector<int> ranks(job.ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(i);
  const auto rest = std::stable_partition(ranks.begin(), ranks.end(), [&](int rank) {
    return std::binary_search(stragglers.begin(), stragglers.end(), rank);
  });
  std::stable_partition(rest, ranks.end(), [&](int rank) {
    return !job.ranks[rank].status && job.ranks[rank].stage != Stage::kExited;
  });
  ranks.resize(std::min(most, ranks.size()));
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

}  // namespace

std::string status_text(const launcher::JobStatus& job, bool all_ranks) {
  const std::vector<int> stragglers = launcher::stragglers_of(job);
  const std::vector<int> shown = ranks_to_show(job, stragglers, all_ranks ? SIZE_MAX : kMostRows);
  std::vector<Row> rows{{"RANK", "HOST", "DEVICE", "OPERATIONS", "WAITED", "NOW"}};
  for (const int rank : shown) {
    rows.push_back(row_of(rank, job.ranks[rank],
                          std::binary_search(stragglers.begin(), stragglers.end(), rank)));
  }
  std::string text =
      sformat("job {}: {}, {}, running for {:.0f} s\n{}", job.pid, printable(job.program),
              count_of(job.ranks.size(), "rank"), job.running_seconds, table_text(rows));
  if (shown.size() < job.ranks.size())
    text += sformat("and {} more; --all lists them\n", job.ranks.size() - shown.size());
  if (!stragglers.empty())
    text +=
        sformat("* {}: the other ranks wait for these\n", count_of(stragglers.size(), "straggler"));
  return text;
}

}  // namespace hvdrun::cli
