#pragma once

#include <cstddef>
#include <span>

#include "runtime/ops/executor.h"

namespace hvdrun::gpu {

/// One tensor of a batch.
struct Item {
  const runtime::Task* task;
  size_t index;
  /// Null where this rank gives nothing: it receives, or has joined.
  const std::byte* in = nullptr;
  /// Null where it keeps nothing: it sends, has joined, or is the root of a broadcast in place.
  std::byte* out = nullptr;
  size_t out_bytes = 0;

  [[nodiscard]] const runtime::Signature& signature() const { return task->signature(); }
  [[nodiscard]] const runtime::TensorInfo& info() const { return signature().tensors[index]; }
};

using Items = std::span<const Item>;

}  // namespace hvdrun::gpu
