#pragma once

#include <string>
#include <vector>

#include "launcher/stall/collectives.h"
#include "launcher/stall/slow_ranks.h"
#include "launcher/stall/stall.h"

/// Formats the reports on stalls, mismatched collectives and slow ranks. No I/O.
namespace hvdrun::launcher::stall {

struct Diagnosis {
  std::string cause;    ///< For the first line: "rank 1 on node2 keeps the others waiting".
  std::string details;  ///< Indented lines, each after a newline. Only a few, even for a big job.
  std::string host;     ///< The host at fault. Empty unless that is certain.
  bool is_deadlock = false;  ///< The stall is certain never to end.
};

/// `inspection` must be thorough. A rank that has shown no sign of work since `threshold` is idle.
Diagnosis diagnose(const Stall& stall, const Inspection& inspection,
                   const std::vector<RankHistory>& histories, TimePoint threshold);

/// The warning for different calls that have completed, which a correct program may cause too.
std::string describe_mismatch(const Divergence& divergence, const Inspection& inspection);

/// The report that fails a job for such calls.
std::string describe_proven_mismatch(const Divergence& divergence, const Inspection& inspection);

/// `findings` must not be empty.
std::string describe_slow_ranks(const std::vector<SlowRanks::Finding>& findings,
                                const Inspection& inspection);

}  // namespace hvdrun::launcher::stall
