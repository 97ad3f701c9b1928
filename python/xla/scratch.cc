#include "python/xla/scratch.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <new>

namespace hvdrun::xla {
namespace {

constexpr std::align_val_t kAlignmentOfNew{Scratch::kAlignment};

struct Block {
  std::byte* memory;
  size_t capacity;
};

class Pool {
 public:
  static Pool& instance() {
    static auto& pool = *new Pool;  // XLA's threads may outlive static objects.
    return pool;
  }

  Block take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(idle_, [&](const Block& block) {
      return block.capacity >= bytes && block.capacity <= bytes + bytes / 4;
    });
    Block block{nullptr, bytes};
    if (found == idle_.end()) {
      block.memory = static_cast<std::byte*>(::operator new(bytes, kAlignmentOfNew));
    } else {
      block = *found;
      idle_bytes_ -= block.capacity;
      idle_.erase(found);
    }
    lent_bytes_ += block.capacity;
    most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
    return block;
  }

  void give_back(Block block) {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= block.capacity;
    idle_bytes_ += block.capacity;
    idle_.push_front(block);
    while (idle_bytes_ > 2 * most_lent_bytes_) {
      idle_bytes_ -= idle_.back().capacity;
      ::operator delete(idle_.back().memory, kAlignmentOfNew);
      idle_.pop_back();
    }
  }

 private:
  std::mutex mutex_;
  std::list<Block> idle_;  // The most recently used block is first.
  size_t idle_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t most_lent_bytes_ = 0;
};

}  // namespace

Scratch::Scratch(size_t bytes) {
  const Block block = Pool::instance().take(bytes);
  memory_ = {block.memory, GiveBack{block.capacity}};
}

void Scratch::GiveBack::operator()(std::byte* memory) const {
  Pool::instance().give_back({memory, capacity});
}

}  // namespace hvdrun::xla
