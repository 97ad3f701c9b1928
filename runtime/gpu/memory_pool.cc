#include "runtime/gpu/memory_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/format.h"
#include "runtime/gpu/device.h"

namespace hvdrun::gpu {
namespace {

/// Idle memory beyond this is freed before more is allocated.
constexpr size_t kMostIdleBytes = size_t{512} << 20;

/// Rounds up to one of four size classes per power of two.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 4096);
  return std::max((bytes + step - 1) / step * step, step);
}

bool all_reached(const std::vector<SharedEvent>& events) {
  return std::all_of(events.begin(), events.end(),
                     [](const SharedEvent& event) { return event->reached(); });
}

}  // namespace

Block::Block(Block&& other) noexcept
    : pool_(std::exchange(other.pool_, nullptr)),
      data_(other.data_),
      size_(other.size_),
      guards_(std::move(other.guards_)) {}

Block::~Block() {
  if (pool_ != nullptr) pool_->give_back(*this);
}

Block MemoryPool::take(size_t bytes) {
  const size_t size = size_class(bytes);
  std::unique_lock lock(mutex_);
  for (auto idle = idle_.lower_bound(size); idle != idle_.end() && idle->first <= 2 * size;
       ++idle) {
    if (!all_reached(idle->second.guards)) continue;
    Block block(*this, idle->second.data, idle->first);
    idle_bytes_ -= idle->first;
    idle_.erase(idle);
    return block;
  }
  const bool hoarding = idle_bytes_ > kMostIdleBytes;
  lock.unlock();

  const Device::Scope scope(device_);
  void* data = nullptr;
  if (hoarding || device_.driver_.allocate(memory_, size, &data) != nullptr) {
    free_idle();
    device_.check(device_.driver_.allocate(memory_, size, &data),
                  sformat("allocating {} bytes{}", size,
                          memory_ == Memory::kDevice ? "" : " of pinned host memory"));
  }
  return {*this, static_cast<std::byte*>(data), size};
}

void MemoryPool::give_back(Block& block) {
  const std::lock_guard lock(mutex_);
  // Insert before the other blocks of this size, so that a steady loop reuses the same few blocks.
  idle_.emplace_hint(idle_.lower_bound(block.size_), block.size_,
                     Idle{block.data_, std::move(block.guards_)});
  idle_bytes_ += block.size_;
}

void MemoryPool::free_idle() {
  std::vector<std::byte*> unused;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [&](const auto& idle) {
      if (!all_reached(idle.second.guards)) return false;
      unused.push_back(idle.second.data);
      idle_bytes_ -= idle.first;
      return true;
    });
  }
  for (std::byte* data : unused) {
    device_.check(device_.driver_.free(memory_, data), "freeing memory");
  }
}

}  // namespace hvdrun::gpu
