#include "runtime/ops/executor.h"

#include <numeric>

namespace hvdrun::runtime {

Shape result_shape(const Task& task, size_t tensor, size_t members, size_t index) {
  const Signature& signature = task.signature();
  Shape shape = signature.tensors[tensor].shape;
  const OperationTraits& traits = traits_of(signature.kind);
  if (traits.rows_may_differ()) {
    const auto rows = std::span(task.agreed->rows).subspan(tensor * members, members);
    shape[0] = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  } else if (traits.result_rows == OperationTraits::ResultRows::kShare) {
    shape[0] = static_cast<int64_t>(share_of(shape[0], members, index));
  }
  return shape;
}

}  // namespace hvdrun::runtime
