#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "base/fd.h"

namespace hvdrun::runtime {

/// A mapping of a memfd: it has no name that could outlive us, takes no room in /dev/shm, and a
/// forked child does not inherit it.
class SharedMemory {
 public:
  /// Zeroed memory, to map and to pass to other processes.
  static Fd create(size_t bytes);

  SharedMemory(const Fd& file, size_t bytes);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
  size_t bytes_;
};

/// A view of a byte queue in shared memory, with one writer and one reader. Zeroes are an empty
/// one.
///
/// Publishing is sequentially consistent, so that "publish, then see whether the other sleeps"
/// and "say I sleep, then look once more" cannot miss each other.
class Ring {
 public:
  /// `capacity` is a power of two, and at least 64.
  static constexpr size_t footprint(size_t capacity) { return sizeof(Header) + capacity; }

  Ring(std::byte* memory, size_t capacity)
      : header_(reinterpret_cast<Header*>(memory)),
        data_(memory + sizeof(Header)),
        capacity_(capacity) {}

  /// The next stretch, which ends where the ring wraps.
  [[nodiscard]] std::span<std::byte> writable() const {
    const uint64_t written = header_->written.load(std::memory_order_relaxed);
    return stretch(written, capacity_ - (written - header_->read.load()));
  }
  [[nodiscard]] std::span<std::byte> readable() const {
    const uint64_t read = header_->read.load(std::memory_order_relaxed);
    return stretch(read, header_->written.load() - read);
  }
  void wrote(size_t bytes) { header_->written += bytes; }
  void consumed(size_t bytes) { header_->read += bytes; }

  // For a writer that looks again at what the reader has consumed, and perhaps changed.
  [[nodiscard]] uint64_t written() const { return header_->written; }
  [[nodiscard]] size_t consumed_since(uint64_t position) const {
    return std::max(header_->read.load(), position) - position;
  }
  [[nodiscard]] std::span<std::byte> stretch(uint64_t position, size_t most) const {
    const size_t offset = position & (capacity_ - 1);
    return {data_ + offset, std::min(most, capacity_ - offset)};
  }

 private:
  struct Header {
    alignas(64) std::atomic<uint64_t> written;
    alignas(64) std::atomic<uint64_t> read;
  };

  Header* header_;
  std::byte* data_;
  size_t capacity_;
};

}  // namespace hvdrun::runtime
