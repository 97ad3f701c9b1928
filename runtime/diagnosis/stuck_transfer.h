#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/report.h"
#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// Explains transfers that have moved no data for `limit`. It follows the chain of waiting ranks to
/// the link or rank that blocks them. `reports` is indexed by rank, and is up to date only for the
/// ranks in `answering`.
///
/// Returns nullopt if the chain leads to a transfer that is making progress, or to a rank that does
/// not answer. HangWatch reports such a rank as stopped or unreachable.
std::optional<Failure> find_stuck_transfer(const std::vector<Report>& reports,
                                           const Members& answering, Duration limit,
                                           const Roster& roster);

}  // namespace hvdrun::runtime
