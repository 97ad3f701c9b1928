#pragma once

#include <span>
#include <string_view>

#include "runtime/ops/messages.h"
#include "runtime/ops/request.h"

namespace hvdrun::runtime {

struct Task {
  const Agreed* agreed;
  /// Null on a rank that is in a join. That rank contributes the identity to a reduction and no
  /// rows to an allgather, and keeps no result.
  Request* request;

  /// This rank's own signature if it has a request, and the agreed one otherwise. Between ranks,
  /// signatures differ only in their row counts and in the kind and peer of a send or receive.
  [[nodiscard]] const Signature& signature() const {
    return request != nullptr ? request->signature : agreed->signature;
  }
};

/// One batch that has data to move. Its tasks share a kind, reduction, root and device; scale
/// factors and types may differ. A send from a rank to itself is followed by its receive in the
/// same batch. Any other send or receive is alone in its batch on the CPU, but may share a batch on
/// a GPU.
struct Work {
  int32_t process_set;  ///< Ids are reused after a removal, so identify a set by `members`.
  const Members& members;
  std::span<const Task> tasks;
};

/// The result shape of the task's tensor number `tensor`, on the member at `index` in a process set
/// of `members` ranks.
Shape result_shape(const Task& task, size_t tensor, size_t members, size_t index);

/// Moves the data of agreed operations. Every member calls run() for the same work in the same
/// order. Calls never overlap, but may come from different threads.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Writes each result to the memory from Request::prepare_output(). An exception aborts the job.
  virtual void run(const Work& work) = 0;

  /// The transport for this work, as the timeline names it: "GLOO", "MPI", "SHARED_MEMORY", "NCCL".
  [[nodiscard]] virtual std::string_view route(const Work& work) const = 0;
};

}  // namespace hvdrun::runtime
