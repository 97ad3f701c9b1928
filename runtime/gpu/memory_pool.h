#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/gpu/driver/driver.h"

namespace hvdrun::gpu {

class Device;
class Event;
class MemoryPool;
using SharedEvent = std::shared_ptr<const Event>;

/// Memory borrowed from a MemoryPool, and returned by the destructor. If work in a stream may still
/// use the memory by then, call keep_until() with an event that follows that work.
class Block {
 public:
  Block(Block&& other) noexcept;
  Block& operator=(Block&&) = delete;
  ~Block();

  [[nodiscard]] std::byte* data() const { return data_; }
  void keep_until(SharedEvent event) { guards_.push_back(std::move(event)); }

 private:
  friend class MemoryPool;
  Block(MemoryPool& pool, std::byte* data, size_t size) : pool_(&pool), data_(data), size_(size) {}

  MemoryPool* pool_;
  std::byte* data_;
  size_t size_;
  std::vector<SharedEvent> guards_;
};

/// Keeps memory for reuse, because allocating is slow and freeing waits for the whole device. It is
/// used for staging tensors through host memory, and for results for which the caller gives no
/// memory. Thread-safe.
class MemoryPool {
 public:
  MemoryPool(Device& device, Memory memory) : device_(device), memory_(memory) {}

  /// Throws Error when the memory is used up.
  Block take(size_t bytes);

 private:
  friend class Block;
  struct Idle {
    std::byte* data;
    std::vector<SharedEvent> guards;
  };

  void give_back(Block& block);
  void free_idle();

  Device& device_;
  Memory memory_;
  std::mutex mutex_;
  std::multimap<size_t, Idle> idle_;
  size_t idle_bytes_ = 0;
};

}  // namespace hvdrun::gpu
