#pragma once

#include <array>
#include <optional>

#include "runtime/gpu/memory_pool.h"

namespace hvdrun::gpu {

/// The device memory in which tensors are packed. It is allocated once and has two halves, so that
/// two streams can use it at the same time. For the executing thread only.
class FusionBuffer {
 public:
  static constexpr size_t kHalfBytes = size_t{64} << 20;

  explicit FusionBuffer(Device& device) : device_(device) {}

  /// Allocates it, unless that has been done. Throws Error.
  void reserve();

  /// A half for work in `stream`, which waits for the half's last user if it has to.
  std::byte* acquire(StreamHandle stream);
  /// Once the work that uses the acquired half is in its stream.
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
