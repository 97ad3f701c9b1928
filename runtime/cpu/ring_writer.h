#pragma once

#include <cstddef>

#include "base/clock.h"

namespace hvdrun::runtime {

/// Copies data into one shared-memory ring, with plain or streaming stores, whichever is faster.
///
/// Plain stores are faster if the reader's core shares a cache with the writer's. Otherwise, as
/// between sockets or chiplets, each store must first reclaim its cache line from the reader, and
/// streaming stores, which go straight to memory, take half as long. Threads move between cores and
/// a virtual machine hides its topology, so the writer periodically times both kinds.
class RingWriter {
 public:
  explicit RingWriter(size_t ring_bytes) : ring_bytes_(ring_bytes) {}

  /// `slot` is aligned to 64 bytes.
  void copy(std::byte* slot, const std::byte* data, size_t bytes);

 private:
  struct Trial {
    Duration time{};
    size_t bytes = 0;

    [[nodiscard]] double seconds_per_byte() const {
      return to_seconds(time) / static_cast<double>(bytes);
    }
  };

  size_t ring_bytes_;
  size_t written_ = 0;  // The bytes written since the last timing began.
  Trial plain_;
  Trial streaming_;
};

}  // namespace hvdrun::runtime
