#pragma once

#include <vector>

#include "runtime/gpu/communicator.h"
#include "runtime/gpu/device.h"

namespace hvdrun::gpu {

/// Copies that do not depend on each other, gathered into as few kernels as there are conversions.
class Copies {
 public:
  /// A null `to` is skipped; a null `from` reads as zeros, or as the conversion's `fill`.
  void add(const std::byte* from, std::byte* to, size_t bytes);
  void add(const std::byte* from, std::byte* to, size_t count, const Conversion& conversion);

  void launch(Device& device) const;

 private:
  std::vector<Segment> plain_;
  std::vector<std::pair<Conversion, std::vector<Segment>>> converted_;
};

/// What one batch puts into the stream: packing, one group of library calls, unpacking.
class Schedule {
 public:
  explicit Schedule(Device& device) : device_(device) {}

  /// Device memory for this batch.
  std::byte* scratch(size_t bytes);

  /// A batch without calls needs no communicator.
  void launch(Communicator* communicator) const;

  Copies before;
  std::vector<Communicator::Call> calls;
  Copies after;

 private:
  Device& device_;
  std::vector<Block> scratch_;
};

/// Packed tensors start at multiples of 16 bytes, so that kernels can use their widest accesses.
inline size_t padded(size_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace hvdrun::gpu
