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

  void launch(Device& device, StreamHandle stream) const;

 private:
  std::vector<Segment> plain_;
  std::vector<std::pair<Conversion, std::vector<Segment>>> converted_;
};

/// Puts one batch into a stream, as packing, one group of library calls, and unpacking. A batch
/// that packs more than fits into the fusion buffer repeats those three.
class Schedule {
 public:
  static constexpr size_t kMostScratchBytes = FusionBuffer::kHalfBytes;

  /// A batch without calls needs no communicator.
  Schedule(Device& device, StreamHandle stream, Communicator* communicator)
      : device_(device), stream_(stream), communicator_(communicator) {}

  /// Memory for the copies and calls that are added next. If it does not fit beside what was taken
  /// before, the earlier work is launched first. The ranks must group their calls alike, so all
  /// must ask for the same sizes.
  std::byte* scratch(size_t bytes);

  /// Launches what has been added since the last launch.
  void launch();

  Copies before;
  std::vector<Communicator::Call> calls;
  Copies after;

 private:
  Device& device_;
  StreamHandle stream_;
  Communicator* communicator_;
  std::byte* scratch_ = nullptr;
  size_t scratch_used_ = 0;
};

/// Packed tensors start at multiples of 16 bytes, so that kernels can use their widest accesses.
inline size_t padded(size_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace hvdrun::gpu
