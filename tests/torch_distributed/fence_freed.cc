// Preloaded into a rank, this makes any use of a large C++ object after its deletion a crash.
// Each such object gets pages of its own, which are never used again.

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#define EXPORTED __attribute__((visibility("default")))

namespace {

constexpr size_t kLeastFencedBytes = 16384;
constexpr size_t kPageBytes = 65536;  // The largest in use. The first page holds the length.
constexpr size_t kRegionBytes = size_t{1} << 37;

char* forbid(void* address, size_t length) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
  void* pages = mmap(address, length, PROT_NONE, flags, -1, 0);
  if (pages == MAP_FAILED) std::abort();
  return static_cast<char*>(pages);
}

char* region() {
  static char* const start = forbid(nullptr, kRegionBytes);
  return start;
}

std::atomic<size_t> used_bytes;

}  // namespace

EXPORTED void* operator new(size_t size) {
  if (size < kLeastFencedBytes) return std::malloc(size);
  const size_t length = (size / kPageBytes + 2) * kPageBytes;
  const size_t offset = used_bytes.fetch_add(length);
  if (offset + length > kRegionBytes) std::abort();
  char* pages = region() + offset;
  if (mprotect(pages, length, PROT_READ | PROT_WRITE) != 0) std::abort();
  std::memcpy(pages, &length, sizeof length);
  return pages + kPageBytes;
}

EXPORTED void operator delete(void* address) noexcept {
  char* object = static_cast<char*>(address);
  if (object < region() || object >= region() + kRegionBytes) {
    std::free(address);
    return;
  }
  size_t length = 0;
  std::memcpy(&length, object - kPageBytes, sizeof length);
  forbid(object - kPageBytes, length);
}

EXPORTED void operator delete(void* address, size_t) noexcept { operator delete(address); }
