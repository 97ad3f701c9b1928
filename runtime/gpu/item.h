#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/ops/executor.h"

namespace hvdrun::gpu {

/// One tensor of a batch.
struct Item {
  const runtime::Task* task;
  size_t index;
  /// Null if this rank has no input, because it only receives or has joined.
  const std::byte* in = nullptr;
  /// Null if this rank has no output to write, because it only sends, has joined, or is the root of
  /// an in-place broadcast.
  std::byte* out = nullptr;
  size_t out_bytes = 0;

  [[nodiscard]] const runtime::Signature& signature() const { return task->signature(); }
  [[nodiscard]] const runtime::TensorInfo& info() const { return signature().tensors[index]; }
  /// Whether every rank has the tensor in memory that NCCL or RCCL can use. False if a rank has
  /// joined.
  [[nodiscard]] bool is_on_all_ranks() const { return !task->agreed->some_joined; }
};

using Items = std::span<const Item>;

/// The tensors of a batch on `rank`, with memory for each result.
std::vector<Item> items_of(const runtime::Work& work, int rank);

}  // namespace hvdrun::gpu
