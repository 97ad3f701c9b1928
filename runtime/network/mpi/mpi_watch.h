#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/wait_limit.h"

namespace hvdrun::runtime {

/// A blocking MPI call that several ranks make together.
struct MpiStep {
  std::string function;
  std::vector<int32_t> world_ranks;  ///< Empty means all ranks.
  int repetition = 0;                ///< How often these ranks have made this call before.
  /// The peer's index in `world_ranks`, if the call waits for one rank only.
  std::optional<int> peer;
};

/// Applies the stall check while a rank is inside an MpiStep, where MPI itself would wait
/// indefinitely without a message.
class MpiWatch {
 public:
  virtual ~MpiWatch() = default;

  /// Waits until `returned` is ready. Throws Interrupted, or FailureError at the stall limit. The
  /// failure identifies ranks by their index in `step.world_ranks`.
  virtual void await(const MpiStep& step, const std::shared_future<void>& returned,
                     const WaitLimit& wait_limit) const = 0;
};

}  // namespace hvdrun::runtime
