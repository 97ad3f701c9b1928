#include "runtime/diagnosis/stuck_transfer.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "runtime/diagnosis/hang_text.h"

namespace hvdrun::runtime {
namespace {

constexpr size_t kMostTransferLines = 8;

bool awaits_a_peer(const Report& report) { return !report.transfer.awaited.empty(); }

/// `ranks`, and all that they wait for, directly or through others.
Members with_all_awaited(Members ranks, const std::vector<Report>& reports) {
  std::set<int32_t> found(ranks.begin(), ranks.end());
  for (size_t i = 0; i < ranks.size(); ++i) {
    for (const int32_t peer : reports[ranks[i]].transfer.awaited) {
      if (found.insert(peer).second) ranks.push_back(peer);
    }
  }
  return {found.begin(), found.end()};
}

std::string waits_in_transfers(const Members& stuck, const std::vector<Report>& reports,
                               const Roster& roster) {
  std::string lines;
  for (size_t i = 0; i < std::min(stuck.size(), kMostTransferLines); ++i) {
    const Report& report = reports[stuck[i]];
    const auto& operation = report.blocked_in ? report.blocked_in : report.oldest_pending;
    lines += sformat("\n  {} waits for {}{}", roster.describe({stuck[i]}),
                     roster.describe(report.transfer.awaited),
                     operation ? ", in " + operation->text() : "");
  }
  if (stuck.size() > kMostTransferLines)
    lines += sformat("\n  and {} more", stuck.size() - kMostTransferLines);
  return lines;
}

}  // namespace

std::optional<Failure> find_stuck_transfer(const std::vector<Report>& reports,
                                           const Members& answering, Duration limit,
                                           const Roster& roster) {
  Members stuck = answering;
  std::erase_if(stuck, [&](int rank) {
    return !awaits_a_peer(reports[rank]) ||
           std::chrono::seconds(reports[rank].stuck_seconds) < limit;
  });
  if (stuck.empty()) return std::nullopt;

  const Members involved = with_all_awaited(stuck, reports);
  Members waiting = involved;
  std::erase_if(waiting, [&](int rank) { return !awaits_a_peer(reports[rank]); });
  const std::string text = sformat("a transfer has moved no data for over {:.0f} s:{}",
                                   to_seconds(limit), waits_in_transfers(waiting, reports, roster));
  Members holding_up;
  for (const int rank : involved) {
    const Report& report = reports[rank];
    if (index_in(answering, rank) < 0) return std::nullopt;
    if (report.stuck_seconds == 0 && (report.busy || awaits_a_peer(report))) return std::nullopt;
    if (report.busy && !awaits_a_peer(report)) holding_up.push_back(rank);
  }
  for (const int rank : involved) {
    const Members& silent = reports[rank].transfer.unanswered;
    if (silent.empty()) continue;
    return Failure{.kind = Failure::Kind::kUnreachable,
                   .culprits = silent,
                   .witness = rank,
                   .text = sformat("{}\n  The link from {} to {} is silent.", text,
                                   roster.describe({rank}), roster.describe(silent))};
  }
  if (holding_up.empty()) {
    return Failure{.text = text + "\n  No rank holds it up, so look at their network or GPUs."};
  }
  return Failure{
      .kind = Failure::Kind::kStalled,
      .culprits = holding_up,
      .text = sformat("{}\n  It is held up by {}, whose work is stuck outside the "
                      "transfer, as in a callback or behind a GPU kernel.{}",
                      text, roster.describe(holding_up), stack_text(reports, holding_up))};
}

}  // namespace hvdrun::runtime
