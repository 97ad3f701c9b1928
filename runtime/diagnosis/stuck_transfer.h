#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/report.h"
#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// Explains the transfers that have moved no data for `limit`, by following who waits for whom to
/// the link or the rank that holds them up. `reports` is by rank, and current for `answering`.
///
/// Gives nothing if they wait for a transfer that is moving, or for a rank that does not answer:
/// HangWatch reports that rank as stopped or unreachable.
std::optional<Failure> find_stuck_transfer(const std::vector<Report>& reports,
                                           const Members& answering, Duration limit,
                                           const Roster& roster);

}  // namespace hvdrun::runtime
