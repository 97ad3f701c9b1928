#include "runtime/gpu/schedule.h"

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

void Copies::launch(Device& device) const {
  device.copy(plain_);
  for (const auto& [conversion, segments] : converted_) device.convert(segments, conversion);
}

std::byte* Schedule::scratch(size_t bytes) {
  return scratch_.emplace_back(device_.memory().take(bytes)).data();
}

void Schedule::launch(Communicator* communicator) const {
  before.launch(device_);
  if (!calls.empty()) communicator->launch(calls);
  after.launch(device_);
}

}  // namespace hvdrun::gpu
