#pragma once

#include <string>
#include <vector>

#include "runtime/agreement/pair_matcher.h"
#include "runtime/ops/report.h"

/// Builds the indented lines under the headline of a hang report. Ranks in the same state share a
/// line and long lists are truncated, so the text stays short at any job size. `reports` is indexed
/// by rank.
namespace hvdrun::runtime {

/// Where each blocked rank waits.
std::string waits_text(const std::vector<Report>& reports, const Members& ranks,
                       const Roster& roster);

/// The first operation that some ranks submitted and others did not, and the operation before it.
std::string divergence_text(const std::vector<Report>& reports,
                            const std::vector<Unmatched>& unmatched, const Roster& roster);

/// Each unmatched operation, with the ranks that have submitted it and the ranks that have not.
std::string unmatched_text(const std::vector<Unmatched>& unmatched, const Roster& roster);

/// The stack of the first rank in `ranks` that has reported a stack.
std::string stack_text(const std::vector<Report>& reports, const Members& ranks);

/// Groups the ranks by where they wait, and returns the smallest group. Empty if no group is
/// larger.
Members odd_ones_out(const std::vector<Report>& reports);

/// Explains why `ranks` do not respond. `reachable` is whether their hosts still acknowledge
/// packets.
std::string silence_text(const Members& ranks, bool reachable, const Roster& roster);

}  // namespace hvdrun::runtime
