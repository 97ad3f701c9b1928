#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/gpu/plugin/driver.h"

namespace hvdrun::gpu {

class Device;
class Event;
class MemoryPool;
using SharedEvent = std::shared_ptr<const Event>;

/// Memory on loan from a pool. If it goes back while work in a stream still uses it, it needs
/// keep_until().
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

/// Keeps memory for reuse, because allocating is slow and freeing waits for the whole device.
/// It serves the route through host memory, and results for which the caller gives no memory.
/// Thread-safe.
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
