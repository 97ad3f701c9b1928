#include "runtime/bench/calls.h"

#include "base/error.h"

namespace hvdrun::bench {

void check(hvdrun_status status) {
  if (status != HVDRUN_OK) throw Error(hvdrun_last_error());
}

int property(hvdrun_property which) {
  int32_t value = 0;
  check(hvdrun_get(which, &value));
  return value;
}

hvdrun_op operation(hvdrun_op_kind kind, const hvdrun_tensor* tensor, int32_t process_set) {
  hvdrun_op op = hvdrun_op_defaults(kind);
  op.tensors = tensor;
  op.tensor_count = tensor != nullptr ? 1 : 0;
  op.reduction = HVDRUN_SUM;
  op.process_set = process_set;
  return op;
}

Handle run(const hvdrun_op& op) {
  hvdrun_handle handle = nullptr;
  const hvdrun_status status = hvdrun_run(&op, -1, &handle);
  Handle owned(handle, hvdrun_release);
  check(status);
  return owned;
}

void barrier(int32_t process_set) { run(operation(HVDRUN_BARRIER, nullptr, process_set)); }

void allreduce(std::span<float> values, hvdrun_reduction reduction, int32_t process_set) {
  const int64_t count = std::ssize(values);
  const hvdrun_tensor tensor{values.data(), values.data(), &count, 1, HVDRUN_FLOAT32};
  hvdrun_op op = operation(HVDRUN_ALLREDUCE, &tensor, process_set);
  op.reduction = reduction;
  run(op);
}

int32_t add_process_set(std::span<const int32_t> ranks) {
  hvdrun_op op = operation(HVDRUN_ADD_PROCESS_SET, nullptr);
  op.ranks = {ranks.data(), static_cast<int32_t>(ranks.size())};
  return hvdrun_result_value(run(op).get());
}

std::vector<std::string> allgather_bytes(const std::string& own) {
  const int64_t size = std::ssize(own);
  hvdrun_tensor tensor{own.data(), nullptr, &size, 1, HVDRUN_UINT8};
  const Handle handle = run(operation(HVDRUN_ALLGATHER, &tensor));
  check(hvdrun_result(handle.get(), 0, &tensor));
  int32_t ranks = 0;
  const int64_t* sizes = hvdrun_result_splits(handle.get(), &ranks);
  std::vector<std::string> all;
  const char* next = static_cast<const char*>(tensor.output);
  for (int rank = 0; rank < ranks; next += sizes[rank++]) all.emplace_back(next, sizes[rank]);
  return all;
}

}  // namespace hvdrun::bench
