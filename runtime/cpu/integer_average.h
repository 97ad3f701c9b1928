#pragma once

#include <cstddef>

#include "runtime/ops/reduction.h"

namespace hvdrun::runtime {

/// Computes an exact average of integers as a sum in a type that is too wide to overflow. Call
/// widen() on each input, reduce the widened values with the reduction from sum(), and call
/// narrow() on the total. Each scaling truncates toward zero.
class IntegerAverage {
 public:
  explicit IntegerAverage(const Reduction& average);

  [[nodiscard]] Reduction sum() const;
  /// The size in bytes of one widened value, which may span several elements of sum()'s type.
  [[nodiscard]] size_t wide_size() const;

  /// Applies the prescale. Neither widen() nor narrow() works in place.
  void widen(void* out, const void* in, size_t count) const;
  /// Applies the postscale and divides. A result that does not fit the type wraps.
  void narrow(void* out, const void* in, size_t count) const;

 private:
  enum class WideType : uint8_t { kInt32, kInt64, kTwoInt64 };

  /// Calls `visit` with a value of the tensor's type and a value of the widened type.
  template <typename Visit>
  void with_types(Visit visit) const;

  Reduction average_;
  WideType wide_type_ = WideType::kTwoInt64;
};

}  // namespace hvdrun::runtime
