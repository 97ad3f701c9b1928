#include "runtime/gpu/item.h"

#include <algorithm>

#include "runtime/gpu/request_state.h"

namespace hvdrun::gpu {
namespace {

std::byte* place_result(runtime::Request& request, size_t index, const runtime::Shape& shape,
                        size_t bytes) {
  void*& output = request.tensors[index].output;
  RequestState& state = *request.on_gpu;
  const bool allocates = output == nullptr && request.allocate != nullptr;
  if (output == nullptr && !allocates) {
    // Even an empty result gets an address on the GPU.
    output = state.allocate(state.device.memory(), std::max<size_t>(bytes, 1));
  }
  request.prepare_output(index, shape);
  if (!allocates) return static_cast<std::byte*>(output);
  // A framework's allocator hands out memory that work still in its stream may be using.
  if (!request.allocates_idle_memory) state.ready.push_back(state.device.record(request.stream));
  // A rank whose allocator has refused still has to take part. Its GPU is probably full, but
  // kernels can write to pinned host memory too.
  return request.refusal.empty() && output != nullptr
             ? static_cast<std::byte*>(output)
             : state.allocate(state.device.pinned_memory(), bytes);
}

}  // namespace

std::vector<Item> items_of(const runtime::Work& work, int rank) {
  const size_t self = runtime::index_in(work.members, rank);
  std::vector<Item> items;
  for (const runtime::Task& task : work.tasks) {
    const runtime::Signature& signature = task.signature();
    const bool is_broadcast = signature.kind == HVDRUN_BROADCAST;
    const bool gives = signature.kind != HVDRUN_RECV && (!is_broadcast || signature.peer == rank);
    for (size_t index = 0; index < signature.tensors.size(); ++index) {
      Item& item = items.emplace_back(Item{&task, index});
      const runtime::TensorInfo result{item.info().dtype,
                                       result_shape(task, index, work.members.size(), self)};
      item.out_bytes = signature.kind == HVDRUN_SEND ? 0 : result.bytes();
      if (task.request == nullptr) continue;
      if (gives) item.in = static_cast<const std::byte*>(task.request->tensors[index].input);
      if (signature.kind == HVDRUN_SEND) continue;
      item.out = place_result(*task.request, index, result.shape, item.out_bytes);
      // Do not write an in-place broadcast's input, since the program may be reading it.
      if (is_broadcast && item.out == item.in) item.out = nullptr;
    }
  }
  return items;
}

}  // namespace hvdrun::gpu
