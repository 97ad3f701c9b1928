#include "runtime/gpu/fusion_buffer.h"

#include "runtime/gpu/device.h"

namespace hvdrun::gpu {

void FusionBuffer::reserve() {
  if (!memory_) memory_.emplace(device_.memory().take(halves_.size() * kHalfBytes));
}

std::byte* FusionBuffer::acquire(StreamHandle stream) {
  reserve();
  const auto needs_no_wait = [&](const Half& half) {
    return half.stream == stream || !half.free_after || half.free_after->reached();
  };
  const size_t older = 1 - latest_;
  const bool keeps_latest = halves_[latest_].stream == stream ||
                            (!needs_no_wait(halves_[older]) && needs_no_wait(halves_[latest_]));
  if (!keeps_latest) latest_ = older;
  Half& half = halves_[latest_];
  if (half.stream != stream && half.free_after) device_.wait(stream, *half.free_after);
  half.stream = stream;
  return memory_->data() + latest_ * kHalfBytes;
}

void FusionBuffer::release() {
  Half& half = halves_[latest_];
  half.free_after = device_.record(half.stream);
}

}  // namespace hvdrun::gpu
