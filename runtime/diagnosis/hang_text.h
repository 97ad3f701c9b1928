#pragma once

#include <string>
#include <vector>

#include "runtime/agreement/pair_matcher.h"
#include "runtime/ops/report.h"

/// The indented lines under the headline of a hang. Like ranks share a line, and lists are cut, so
/// the text stays short at any size. `reports` is by rank.
namespace hvdrun::runtime {

/// Where each blocked rank waits.
std::string waits_text(const std::vector<Report>& reports, const Members& ranks,
                       const Roster& roster);

/// The first operation that some ranks submitted and others did not, and what came before.
std::string divergence_text(const std::vector<Report>& reports,
                            const std::vector<Unmatched>& unmatched, const Roster& roster);

/// Each operation with the ranks that have it and those that lack it.
std::string unmatched_text(const std::vector<Unmatched>& unmatched, const Roster& roster);

/// The stack of the first of `ranks` that gave one.
std::string stack_text(const std::vector<Report>& reports, const Members& ranks);

/// The smallest group of ranks that wait alike, if there is a larger one.
Members odd_ones_out(const std::vector<Report>& reports);

/// Why `ranks` say nothing: `reachable` is whether their host's kernel still answers.
std::string silence_text(const Members& ranks, bool reachable, const Roster& roster);

}  // namespace hvdrun::runtime
