#pragma once

#include <vector>

#include "runtime/gpu/communicator.h"
#include "runtime/gpu/device.h"

namespace hvdrun::gpu {

/// Collects copies that do not depend on each other, and launches those with the same conversion
/// together.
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

/// Enqueues one batch in a stream in three phases: packing, one group of library calls, and
/// unpacking. If the batch packs more than fits into the fusion buffer, the phases are repeated.
class Schedule {
 public:
  static constexpr size_t kMostScratchBytes = FusionBuffer::kHalfBytes;

  /// A batch without calls needs no communicator.
  Schedule(Device& device, StreamHandle stream, Communicator* communicator)
      : device_(device), stream_(stream), communicator_(communicator) {}

  /// Returns fusion buffer memory for the copies and calls that are added next. If too little is
  /// left, the work added so far is launched first. All ranks must ask for the same sizes, so that
  /// they group their calls in the same way.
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
