#pragma once

#include <cstddef>
#include <memory>

namespace hvdrun::runtime {

/// Uninitialised host memory, aligned for any type.
class Buffer {
 public:
  /// Returns at least `bytes` of memory. Growing the buffer discards its content. Throws Error.
  std::byte* reserve(size_t bytes);
  void clear() { memory_.reset(); }

 private:
  struct Release {
    size_t capacity;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Release> memory_;
};

}  // namespace hvdrun::runtime
