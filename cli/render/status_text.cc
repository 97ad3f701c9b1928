#include "cli/render/status_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "cli/render/rank_text.h"
#include "cli/render/table.h"

namespace hvdrun::cli {
namespace {

using Stage = launcher::RankRow::Stage;

constexpr size_t kMostStatusRows = 24;

/// For a rank that does not use our runtime.
std::string whereabouts_of(const protocol::RankSnapshot& snapshot) {
  const std::string condition = condition_of(snapshot);
  const protocol::Frame* place = place_of(snapshot);
  if (place == nullptr) return condition.empty() ? state_text(snapshot.state) : condition;
  return sformat("{}{}at {}", condition, condition.empty() ? "" : " ", frame_text(*place, false));
}

std::string activity_of(const launcher::RankRow& row, bool job_uses_runtime) {
  if (row.stage == Stage::kExited) return "has exited";
  if (!row.status && !row.snapshot) return "no answer from the host";
  if (row.stage == Stage::kBeforeInit && job_uses_runtime) return "has not called hvdrun's init";
  if (row.stage == Stage::kBeforeInit && row.snapshot) return whereabouts_of(*row.snapshot);
  if (!row.status) return "no answer: stopped, or its program has ended";
  const contract::RankStatus& status = *row.status;
  if (status.waiting_in.empty()) return status.initialized ? "running" : "running, after shutdown";
  return sformat("{:.1f} s in {}", status.waiting_seconds, printable(status.waiting_in));
}

/// DEVICE, OPERATIONS and WAITED.
Row runtime_cells(const launcher::RankRow& row) {
  if (!row.status || !row.status->initialized) return {"-", "-", "-"};
  const contract::RankStatus& status = *row.status;
  const double share =
      status.running_seconds > 0 ? 100 * status.waited_seconds / status.running_seconds : 0;
  return {status.device, std::to_string(status.operations),
          sformat("{:.1f} s ({:.0f}%)", status.waited_seconds, share)};
}

/// CPU, MEMORY and LAST OUTPUT.
Row process_cells(const launcher::RankRow& row) {
  if (!row.snapshot) return {"-", "-", "-"};
  const double mebibytes = static_cast<double>(row.snapshot->resident_bytes) / (1 << 20);
  const std::optional<double> quiet = row.snapshot->seconds_since_output;
  return {
      row.busy_cores ? sformat("{:.0f}%", 100 * *row.busy_cores) : "-",
      mebibytes < 1024 ? sformat("{:.0f} MiB", mebibytes) : sformat("{:.1f} GiB", mebibytes / 1024),
      quiet ? sformat("{:.0f} s ago", *quiet) : "none"};
}

Row joined(std::initializer_list<Row> parts) {
  Row row;
  for (const Row& part : parts) row.insert(row.end(), part.begin(), part.end());
  return row;
}

/// Picks up to `most` ranks: stragglers first, then unresponsive ranks, then the lowest ranks.
std::vector<int> ranks_to_show(const launcher::JobStatus& job, const std::vector<int>& stragglers,
                               size_t most) {
  std::vector<int> ranks(job.ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(i);
  const auto rest = std::stable_partition(ranks.begin(), ranks.end(), [&](int rank) {
    return std::binary_search(stragglers.begin(), stragglers.end(), rank);
  });
  std::stable_partition(rest, ranks.end(), [&](int rank) {
    const launcher::RankRow& row = job.ranks[rank];
    if (row.stage == Stage::kExited || row.status) return false;
    return row.stage == Stage::kCalledInit || !row.snapshot || !condition_of(*row.snapshot).empty();
  });
  ranks.resize(std::min(most, ranks.size()));
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

}  // namespace

std::string status_text(const launcher::JobStatus& job, bool all_ranks) {
  const std::vector<int> stragglers = launcher::stragglers_of(job);
  const std::vector<int> shown =
      ranks_to_show(job, stragglers, all_ranks ? SIZE_MAX : kMostStatusRows);
  const bool uses_runtime = std::ranges::any_of(
      job.ranks, [](const launcher::RankRow& row) { return row.stage == Stage::kCalledInit; });
  std::vector<Row> rows{joined({{"RANK", "HOST", "CPU", "MEMORY", "LAST OUTPUT"},
                                uses_runtime ? Row{"DEVICE", "OPERATIONS", "WAITED"} : Row{},
                                {"NOW"}})};
  for (const int rank : shown) {
    const launcher::RankRow& row = job.ranks[rank];
    const bool straggles = std::ranges::binary_search(stragglers, rank);
    rows.push_back(joined({{sformat("{}{}", rank, straggles ? " *" : ""), row.host},
                           process_cells(row),
                           uses_runtime ? runtime_cells(row) : Row{},
                           {activity_of(row, uses_runtime)}}));
  }
  std::string text = job_heading(job) + table_text(rows);
  if (shown.size() < job.ranks.size())
    text += sformat("and {} more; --all lists them\n", job.ranks.size() - shown.size());
  if (!stragglers.empty())
    text +=
        sformat("* {}: the other ranks wait for these\n", count_of(stragglers.size(), "straggler"));
  return text;
}

}  // namespace hvdrun::cli
