#include "runtime/gpu/staging.h"

#include "runtime/gpu/backoff.h"
#include "runtime/gpu/schedule.h"

namespace hvdrun::gpu {
namespace {

/// Points a request's tensor at host memory for a while.
class Redirection {
 public:
  Redirection(runtime::Request::Tensor& tensor, const void* input, void* output)
      : tensor_(&tensor),
        input_(std::exchange(tensor.input, input)),
        output_(std::exchange(tensor.output, output)) {}
  Redirection(Redirection&& other) noexcept
      : tensor_(std::exchange(other.tensor_, nullptr)),
        input_(other.input_),
        output_(other.output_) {}
  ~Redirection() {
    if (tensor_ == nullptr) return;
    tensor_->input = input_;
    tensor_->output = output_;
  }

 private:
  runtime::Request::Tensor* tensor_;
  const void* input_;
  void* output_;
};

/// Where an item lies in the pinned block.
struct StagingOffsets {
  size_t in;
  size_t out;
};

}  // namespace

void run_staged(const runtime::Work& work, Items items, Device& device, StreamHandle stream,
                runtime::Executor& host, const std::function<void()>& throw_if_aborted) {
  const hvdrun_op_kind kind = items.front().signature().kind;
  const bool in_place = kind == HVDRUN_ALLREDUCE || kind == HVDRUN_BROADCAST;
  std::vector<StagingOffsets> offsets;
  size_t bytes = 0;
  for (const Item& item : items) {
    const size_t out = in_place ? bytes : bytes + padded(item.info().bytes());
    offsets.push_back({bytes, out});
    bytes = out + padded(item.out_bytes);
  }

  Block block = device.pinned_memory().take(bytes);
  std::vector<Redirection> redirections;
  for (size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    if (item.task->request == nullptr) continue;
    std::byte* const in = block.data() + offsets[index].in;
    if (item.in != nullptr) device.transfer(in, item.in, item.info().bytes(), stream);
    redirections.emplace_back(item.task->request->tensors[item.index], in,
                              block.data() + offsets[index].out);
  }
  const SharedEvent copied = device.record(stream);
  block.keep_until(copied);
  for (const Backoff backoff; !copied->reached(); backoff.pause()) throw_if_aborted();

  host.run(work);
  for (size_t index = 0; index < items.size(); ++index) {
    const Item& item = items[index];
    if (item.out != nullptr) {
      device.transfer(item.out, block.data() + offsets[index].out, item.out_bytes, stream);
    }
  }
  block.keep_until(device.record(stream));
}

}  // namespace hvdrun::gpu
