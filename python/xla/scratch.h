#pragma once

#include <cstddef>
#include <memory>

namespace hvdrun::xla {

/// Uninitialised host memory borrowed from a pool, since fresh memory costs a fault for each page.
/// The pool is thread-safe, and keeps at most twice the peak number of bytes borrowed at once.
class Scratch {
 public:
  static constexpr size_t kAlignment = 64;

  Scratch() = default;
  explicit Scratch(size_t bytes);

  [[nodiscard]] std::byte* data() const { return memory_.get(); }

 private:
  struct GiveBack {
    size_t capacity;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, GiveBack> memory_;
};

}  // namespace hvdrun::xla
