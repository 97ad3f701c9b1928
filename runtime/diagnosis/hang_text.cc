#include "runtime/diagnosis/hang_text.h"

#include <algorithm>
#include <map>

#include "base/format.h"

namespace hvdrun::runtime {
namespace {

constexpr size_t kMostLines = 8;

const char* agree(const Members& ranks, const char* one, const char* many) {
  return ranks.size() == 1 ? one : many;
}

std::string site_of(const Report& report) {
  return report.inspection ? report.inspection->site : "";
}

/// Groups the ranks that wait in the same place, even if shapes and peers differ. The groups are
/// ordered by their first rank.
std::vector<Members> groups_of(const std::vector<Report>& reports, const Members& ranks) {
  std::map<std::tuple<hvdrun_op_kind, std::string, int32_t, std::string>, size_t> known;
  std::vector<Members> groups;
  for (const int rank : ranks) {
    const Report& report = reports[rank];
    if (!report.blocked_in) continue;
    const OperationNote& op = *report.blocked_in;
    const auto [entry, is_new] =
        known.try_emplace({op.kind, op.name, op.process_set, site_of(report)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(rank);
  }
  return groups;
}

}  // namespace

std::string waits_text(const std::vector<Report>& reports, const Members& ranks,
                       const Roster& roster) {
  const std::vector<Members> groups = groups_of(reports, ranks);
  std::string lines;
  for (size_t i = 0; i < std::min(groups.size(), kMostLines); ++i) {
    const Members& group = groups[i];
    const Report& first = reports[group[0]];
    const std::string op = first.blocked_in->text();
    const bool alike = std::all_of(group.begin(), group.end(), [&](int rank) {
      return reports[rank].blocked_in->text() == op;
    });
    const std::string site = site_of(first);
    lines += sformat("\n  {} {} in {}{}{}", roster.describe(group), agree(group, "waits", "wait"),
                     op, alike ? "" : " or the like", site.empty() ? "" : ", at " + site);
  }
  if (groups.size() > kMostLines)
    lines += sformat("\n  and {} more groups of ranks", groups.size() - kMostLines);
  return lines;
}

std::string divergence_text(const std::vector<Report>& reports,
                            const std::vector<Unmatched>& unmatched, const Roster& roster) {
  // Choose by the operations' order in their rank's program, since the order of arrival is chance.
  const Unmatched* first = nullptr;
  std::pair<uint64_t, int> earliest;
  for (const Unmatched& op : unmatched) {
    const int rank = op.present[0];
    const std::optional<OperationNote>& oldest = reports[rank].oldest_pending;
    if (!oldest || oldest->name != op.submit->name || oldest->process_set != op.submit->process_set)
      continue;
    if (first != nullptr && earliest <= std::pair(oldest->number, rank)) continue;
    first = &op;
    earliest = {oldest->number, rank};
  }
  if (first == nullptr) return "";
  const std::optional<OperationNote>& before = reports[earliest.second].last_completed;
  return sformat("\n  They diverged at '{}', operation {} of rank {}{}: {} never submitted {}.",
                 first->submit->name, earliest.first, earliest.second,
                 before ? sformat(", after '{}'", before->name) : "",
                 roster.describe(first->missing),
                 first->submit->signature.kind == HVDRUN_SEND   ? "its receive"
                 : first->submit->signature.kind == HVDRUN_RECV ? "its send"
                                                                : "it");
}

std::string unmatched_text(const std::vector<Unmatched>& unmatched, const Roster& roster) {
  std::string lines;
  for (size_t i = 0; i < std::min(unmatched.size(), kMostLines); ++i) {
    const Unmatched& op = unmatched[i];
    lines += sformat("\n  {}: submitted by {}; missing {}", op.submit->name,
                     roster.describe(op.present), roster.describe(op.missing));
  }
  if (unmatched.size() > kMostLines)
    lines += sformat("\n  and {} more", unmatched.size() - kMostLines);
  return lines;
}

std::string stack_text(const std::vector<Report>& reports, const Members& ranks) {
  for (const int rank : ranks) {
    const std::optional<Inspection>& inspection = reports[rank].inspection;
    if (!inspection || inspection->stack.empty()) continue;
    std::string lines = sformat("\n  The stack of rank {}, most recent call last:\n    ", rank);
    for (const char c : inspection->stack)
      lines += c == '\n' ? std::string("\n    ") : std::string(1, c);
    return lines;
  }
  return "";
}

Members odd_ones_out(const std::vector<Report>& reports) {
  Members ranks(reports.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int32_t>(i);
  const std::vector<Members> groups = groups_of(reports, ranks);
  const auto [smallest, largest] =
      std::minmax_element(groups.begin(), groups.end(),
                          [](const Members& a, const Members& b) { return a.size() < b.size(); });
  return !groups.empty() && smallest->size() < largest->size() ? *smallest : Members();
}

std::string silence_text(const Members& ranks, bool reachable, const Roster& roster) {
  return sformat("{} {} {}", roster.describe(ranks), agree(ranks, "is", "are"),
                 reachable ? "stopped: the host answers and the process does not, as after SIGSTOP "
                             "or under a debugger"
                           : "unreachable: the host does not answer");
}

}  // namespace hvdrun::runtime
