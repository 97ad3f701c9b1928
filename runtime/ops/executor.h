#pragma once

#include <span>
#include <string_view>

#include "runtime/ops/messages.h"
#include "runtime/ops/request.h"

namespace hvdrun::runtime {

struct Task {
  const Agreed* agreed;
  /// Null on a rank that has joined. That rank contributes the identity to a reduction and no rows
  /// to an allgather, and keeps no result.
  Request* request;

  /// This rank's own where it has one. Only the rows, and the end of a send, differ among ranks.
  [[nodiscard]] const Signature& signature() const {
    return request != nullptr ? request->signature : agreed->signature;
  }
};

/// One batch that has data to move. Its tasks share a kind, reduction, root and device; scale
/// factors and types may differ. A send to oneself comes with its receive, second. Other sends
/// and receives come alone on the CPU, and may come together on a GPU.
struct Work {
  int32_t process_set;  ///< ids are used again after a removal; `members` tells sets apart
  const Members& members;
  std::span<const Task> tasks;
};

/// The shape of the result of one of a task's tensors on member number `index` of `members`.
Shape result_shape(const Task& task, size_t tensor, size_t members, size_t index);

/// Moves the data of agreed operations. Every member calls run() for the same work in the same
/// order, one call at a time though not always from the same thread.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Leaves each result where Request::prepare_output says. An exception aborts the job.
  virtual void run(const Work& work) = 0;

  /// What carries this work, for the timeline: "GLOO", "MPI", "SHARED_MEMORY", "NCCL".
  [[nodiscard]] virtual std::string_view route(const Work& work) const = 0;
};

}  // namespace hvdrun::runtime
