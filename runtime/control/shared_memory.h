#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "base/fd.h"

namespace hvdrun::runtime {

/// A mapping of a memfd. The memory has no name that could outlive the process, takes no space in
/// /dev/shm, and is not inherited by a forked child.
class SharedMemory {
 public:
  /// Creates a zero-filled memfd, to map and to pass to other processes.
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

/// A view of a byte queue in shared memory, with one writer and one reader. Zero-filled memory is
/// an empty queue.
///
/// Updates of the positions are sequentially consistent, which prevents a lost wake-up: one side
/// updates a position and then checks whether the other sleeps, while the other sets its sleep flag
/// and then checks the position again.
class Ring {
 public:
  /// `capacity` is a power of two, and at least 64.
  static constexpr size_t footprint(size_t capacity) { return sizeof(Header) + capacity; }

  Ring(std::byte* memory, size_t capacity)
      : header_(reinterpret_cast<Header*>(memory)),
        data_(memory + sizeof(Header)),
        capacity_(capacity) {}

  /// The next contiguous region to write or to read. A region ends where the ring wraps.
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

  // These methods let the writer read back bytes that the reader has consumed, and may have
  // overwritten with a result.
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
