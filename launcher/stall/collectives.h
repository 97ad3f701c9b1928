#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/inspection/inspector.h"

/// Compares the ranks' Flight Recorder entries, which only a thorough inspection has. Results point
/// into the inspection.
namespace hvdrun::launcher::stall {

/// A place in a group's sequence of collectives at which its members made different calls.
struct Divergence {
  struct Variant {
    const protocol::Collective* collective = nullptr;
    std::vector<int> ranks;
    bool finished_anywhere = false;
    /// The same call has followed the same predecessor before.
    bool is_habitual = false;
  };

  const protocol::GroupProgress* group = nullptr;
  /// The odd one first: that of the fewest ranks, and of equals one that is not habitual.
  std::vector<Variant> variants;

  /// Whether the first variant is the odd one for a reason, and not by chance.
  [[nodiscard]] bool has_odd_variant() const;
};

/// The earliest in each group that has one.
std::vector<Divergence> find_divergences(const Inspection& inspection);

/// The rank's oldest unfinished operation in a group. Null if none is recorded.
const protocol::Collective* oldest_unfinished(const protocol::GroupProgress& group);

/// The members of `group` whose recorders show that they have not begun `collective`.
std::vector<int> ranks_missing_from(const protocol::Collective& collective,
                                    const protocol::GroupProgress& group,
                                    const Inspection& inspection);

/// For a job all of whose ranks wait: whether the entries prove that none of them ever can go on.
bool is_certain_deadlock(const Inspection& inspection);

}  // namespace hvdrun::launcher::stall
