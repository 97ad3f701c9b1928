#pragma once

#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/patience.h"

namespace hvdrun::runtime {

/// A blocking MPI call that several ranks make together.
struct MpiStep {
  std::string function;
  std::vector<int32_t> world_ranks;  ///< Empty for all.
  int repetition = 0;                ///< How often these ranks have taken this step before.
  std::optional<int> peer;           ///< Its place among them, if the call waits for only one.
};

/// Keeps watch while a rank is inside such a call, where MPI itself would wait silently for ever.
class MpiWatch {
 public:
  virtual ~MpiWatch() = default;

  /// Waits until the call has `returned`. Throws Interrupted, or FailureError at the stall limit.
  /// That names ranks by their places in the step.
  virtual void await(const MpiStep& step, const std::shared_future<void>& returned,
                     const Patience& patience) const = 0;
};

}  // namespace hvdrun::runtime
