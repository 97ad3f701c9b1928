#pragma once

#include <optional>
#include <vector>

#include "launcher/stall/rank_history.h"

namespace hvdrun::launcher::stall {

/// Ranks that have not got further for some time. The lists are ascending.
struct Stall {
  enum class Kind {
    kStuck,    ///< Nothing is happening that would end it.
    kWorking,  ///< Some rank works, or spins, so it may end by itself.
    kPartial,  ///< The ranks that are awaited go on with collectives among themselves.
  };

  Kind kind = Kind::kStuck;
  TimePoint since;
  /// Those that wait for other ranks. There are none if, say, all are stuck in their data loaders.
  std::vector<int> waiting;
  /// Those that the waiting ranks need, and that do not wait themselves. If no rank waits, all.
  std::vector<int> awaited;
};

/// Whether the rank has shown a sign of work after `time`, or is at a task that shows none.
bool has_worked_since(const RankHistory& history, TimePoint time);

/// The stall that has lasted since `threshold` or longer, if there is one. `histories` are by rank,
/// and have seen `inspection` last.
std::optional<Stall> find_stall(const Inspection& inspection,
                                const std::vector<RankHistory>& histories, TimePoint threshold);

}  // namespace hvdrun::launcher::stall
