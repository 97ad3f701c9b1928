#pragma once

#include <array>
#include <optional>

#include "runtime/gpu/memory_pool.h"

namespace hvdrun::gpu {

/// The device memory in which tensors are packed. It is allocated once and has two halves, so that
/// two streams can use it at the same time. Use it from the executor thread only.
class FusionBuffer {
 public:
  static constexpr size_t kHalfBytes = size_t{64} << 20;

  explicit FusionBuffer(Device& device) : device_(device) {}

  /// Allocates the buffer, if it is not allocated yet. Throws Error.
  void reserve();

  /// Returns a half for work in `stream`. If another stream used that half last, `stream` is made
  /// to wait for that work.
  std::byte* acquire(StreamHandle stream);
  /// Call this once the work that uses the acquired half has been enqueued.
  void release();

 private:
  struct Half {
    StreamHandle stream = nullptr;
    SharedEvent free_after;
  };

  Device& device_;
  std::optional<Block> memory_;
  std::array<Half, 2> halves_;
  size_t latest_ = 1;
};

}  // namespace hvdrun::gpu
