#pragma once

#include <stdint.h>

namespace hvdrun::gpu {

/// `to` may equal `from` but must not overlap it otherwise. A null `from` reads as zeros, or
/// as a conversion's `fill`.
struct Segment {
  const void* from;
  void* to;
  uint64_t count;
};

}  // namespace hvdrun::gpu
