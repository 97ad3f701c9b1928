#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/inspection/inspector.h"

/// Compares the ranks' Flight Recorder entries, which only a thorough inspection has. Results point
/// into the inspection.
namespace hvdrun::launcher::stall {

/// A position in a group's sequence of collectives at which its members made different calls.
struct Divergence {
  struct Variant {
    const protocol::Collective* collective = nullptr;
    std::vector<int> ranks;
    bool finished_anywhere = false;
    /// The rank has made this call before, after the same preceding call.
    bool is_habitual = false;
  };

  const protocol::GroupProgress* group = nullptr;
  /// The likely culprit comes first: the variant with the fewest ranks, and on a tie one that is
  /// not habitual.
  std::vector<Variant> variants;

  /// Whether the first variant really stands out, and did not just win a tie.
  [[nodiscard]] bool has_odd_variant() const;
};

/// The earliest divergence of each group that has any.
std::vector<Divergence> find_divergences(const Inspection& inspection);

/// The rank's oldest unfinished operation in a group. Null if none is recorded.
const protocol::Collective* oldest_unfinished(const protocol::GroupProgress& group);

/// The members of `group` whose recorders show that they have not begun `collective`.
std::vector<int> ranks_missing_from(const protocol::Collective& collective,
                                    const protocol::GroupProgress& group,
                                    const Inspection& inspection);

/// Whether the entries prove that no rank can ever continue. Call it only if all ranks are waiting.
bool is_certain_deadlock(const Inspection& inspection);

}  // namespace hvdrun::launcher::stall
