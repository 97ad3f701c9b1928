#include "runtime/ops/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::runtime {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargeBytes = 2 * kHugePage;
constexpr size_t kLargestSpare = size_t{1} << 30;

struct Block {
  std::unique_ptr<std::byte, decltype(&std::free)> memory;
  size_t capacity;
};

/// The last large block that was released. Fresh pages cost as much as the transfer that fills
/// them, and a training loop asks for the same size again. No lock, as a fork may come at any time.
std::atomic<Block*> spare;

}  // namespace

void Buffer::Release::operator()(std::byte* memory) const {
  if (capacity < kLargeBytes || capacity > kLargestSpare) return std::free(memory);
  ::madvise(memory, capacity, MADV_FREE);  // The kernel takes the pages if it runs short.
  delete spare.exchange(new Block{{memory, std::free}, capacity});
}

std::byte* Buffer::reserve(size_t bytes) {
  if (memory_ && bytes <= memory_.get_deleter().capacity) return memory_.get();
  const bool large = bytes >= kLargeBytes;
  const size_t alignment = large ? kHugePage : 64;
  const size_t capacity = (std::max<size_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  memory_.reset();
  if (std::unique_ptr<Block> kept(large ? spare.exchange(nullptr) : nullptr);
      kept && kept->capacity == capacity) {
    memory_ = {kept->memory.release(), {capacity}};
    return memory_.get();
  }
  memory_ = {static_cast<std::byte*>(std::aligned_alloc(alignment, capacity)), {capacity}};
  if (!memory_) throw Error(sformat("cannot allocate {} bytes", bytes));
  if (large) ::madvise(memory_.get(), capacity, MADV_HUGEPAGE);
  return memory_.get();
}

}  // namespace hvdrun::runtime
