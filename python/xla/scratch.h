#pragma once

#include <cstddef>
#include <memory>

namespace hvdrun::xla {

/// Uninitialised host memory on loan from a pool, since fresh memory costs a fault for each page.
/// The pool keeps at most twice the bytes that were ever on loan at once, and is thread-safe.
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
