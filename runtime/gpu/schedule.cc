#include "runtime/gpu/schedule.h"

#include <utility>

#include "base/error.h"

namespace hvdrun::gpu {

void Copies::add(const std::byte* from, std::byte* to, size_t bytes) {
  if (to != nullptr && to != from && bytes > 0) plain_.push_back({from, to, bytes});
}

void Copies::add(const std::byte* from, std::byte* to, size_t count, const Conversion& conversion) {
  if (to == nullptr || count == 0) return;
  const bool scales = conversion.factor != 1 || conversion.divisor != 1;
  if (conversion.from == conversion.to && conversion.to != Scalar::kBool && !scales &&
      conversion.fill == 0) {
    return add(from, to, count * size_of(conversion.to));
  }
  for (auto& [known, segments] : converted_) {
    if (known.from == conversion.from && known.to == conversion.to &&
        known.factor == conversion.factor && known.divisor == conversion.divisor &&
        known.fill == conversion.fill) {
      return segments.push_back({from, to, count});
    }
  }
  converted_.push_back({conversion, {{from, to, count}}});
}

void Copies::launch(Device& device, StreamHandle stream) const {
  device.copy(plain_, stream);
  for (const auto& [conversion, segments] : converted_)
    device.convert(segments, conversion, stream);
}

std::byte* Schedule::scratch(size_t bytes) {
  HVDRUN_CHECK(bytes <= kMostScratchBytes);
  if (scratch_used_ + bytes > kMostScratchBytes) launch();
  if (scratch_ == nullptr) scratch_ = device_.fusion_buffer().acquire(stream_);
  return scratch_ + std::exchange(scratch_used_, padded(scratch_used_ + bytes));
}

void Schedule::launch() {
  std::exchange(before, {}).launch(device_, stream_);
  if (!calls.empty()) communicator_->launch(std::exchange(calls, {}), stream_);
  std::exchange(after, {}).launch(device_, stream_);
  if (std::exchange(scratch_, nullptr) != nullptr) device_.fusion_buffer().release();
  scratch_used_ = 0;
}

}  // namespace hvdrun::gpu
