#include "cli/render/status_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "cli/render/table.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kMostRows = 24;

std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

Row row_of(int rank, const launcher::RankRow& row, bool straggles) {
  Row cells{sformat("{}{}", rank, straggles ? " *" : ""), row.host};
  if (!row.status) {
    cells.emplace_back("no answer: stopped, or not between hvdrun's init and shutdown");
    return cells;
  }
  const contract::RankStatus& status = *row.status;
  const double share =
      status.running_seconds > 0 ? 100 * status.waited_seconds / status.running_seconds : 0;
  cells.insert(cells.end(),
               {status.device, std::to_string(status.operations),
                sformat("{:.1f} s ({:.0f}%)", status.waited_seconds, share),
                status.waiting_in.empty() ? "running"
                                          : sformat("{:.1f} s in {}", status.waiting_seconds,
                                                    printable(status.waiting_in))});
  return cells;
}

/// Stragglers first, then the silent, then the first few.
std::vector<int> ranks_to_show(const launcher::JobStatus& job, const std::vector<int>& stragglers,
                               size_t most) {
  std::vector<int> ranks(job.ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(i);
  const auto rest = std::stable_partition(ranks.begin(), ranks.end(), [&](int rank) {
    return std::binary_search(stragglers.begin(), stragglers.end(), rank);
  });
  std::stable_partition(rest, ranks.end(), [&](int rank) { return !job.ranks[rank].status; });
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
