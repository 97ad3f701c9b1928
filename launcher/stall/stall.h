#pragma once

#include <optional>
#include <vector>

#include "launcher/stall/rank_history.h"

namespace hvdrun::launcher::stall {

/// Ranks that have made no progress for some time. The lists are ascending.
struct Stall {
  enum class Kind {
    kStuck,    ///< Nothing is happening that would end the stall.
    kWorking,  ///< Some rank works or spins, so the stall may end by itself.
    kPartial,  ///< The awaited ranks continue with collectives among themselves.
  };

  Kind kind = Kind::kStuck;
  TimePoint since;
  /// The ranks that wait for other ranks. Empty if, say, all are stuck in their data loaders.
  std::vector<int> waiting;
  /// The ranks that the waiting ranks need, and that are not waiting themselves. All ranks if
  /// `waiting` is empty.
  std::vector<int> awaited;
};

/// Whether the rank has shown a sign of work after `time`, or is in a task that normally shows no
/// such sign (see is_slow_by_nature()).
bool has_worked_since(const RankHistory& history, TimePoint time);

/// The stall that began at or before `threshold`, if there is any. `histories` are by rank, and
/// `inspection` must be the last one that they observed.
std::optional<Stall> find_stall(const Inspection& inspection,
                                const std::vector<RankHistory>& histories, TimePoint threshold);

}  // namespace hvdrun::launcher::stall
