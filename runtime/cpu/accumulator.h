#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/arithmetic.h"
#include "runtime/ops/reduction.h"

namespace hvdrun::runtime {

/// Combines the operands for one contiguous range of a reduction, one at a time, and scales the
/// result.
///
/// An average of floats is summed in its own type, which is fast and loses nothing to underflow. If
/// an element's running sum overflows, the sum continues in a table of "wide sums": doubles that
/// are scaled down far enough for any number of ranks. The table is allocated on the first
/// overflow.
///
/// An average of integers must first be turned into a sum by IntegerAverage.
class Accumulator {
 public:
  /// `bytes` is the size of the range.
  Accumulator(const Reduction& reduction, size_t bytes);

  /// Computes out = so_far op next, for the `bytes` that begin at `offset` in the range. `so_far`
  /// is the first operand or the previous call's result. `out` may be `so_far` or `next`.
  void combine(size_t offset, std::byte* out, const std::byte* so_far, const std::byte* next,
               size_t bytes);

  /// Turns the combined range into the final result, in place.
  void finish(std::byte* data) const;

  // The methods below replace finish() for an average of floats whose other operands are combined
  // on other ranks. `partial` is the sum combined by this object, and `result` is the scaled total
  // of all partial sums.

  /// The factor by which the caller must multiply the total of the partial sums before divide().
  [[nodiscard]] double factor() const { return divides_ ? 1 : reduction_.final_factor(); }
  void divide(std::byte* result) const;
  /// Appends this rank's wide sum for each element of `result` that is not finite.
  void append_wide_sums(const std::byte* partial, const std::byte* result,
                        std::vector<double>& sums) const;
  /// Recomputes each element of `result` that is not finite from the total of its wide sums.
  /// Returns the rest of `totals`.
  std::span<const double> repair(std::byte* result, std::span<const double> totals) const;

 private:
  /// The number of elements converted to doubles at a time.
  static constexpr size_t kBlock = 512;

  void add_with_overflow(size_t first, std::byte* out, const std::byte* so_far,
                         const std::byte* next, size_t count);
  [[nodiscard]] double wide_sum(size_t index, double running_sum) const;
  [[nodiscard]] double average_of(double wide_sum) const;
  /// Calls `visit(first, values)` on blocks that cover all elements of `data` that are not finite.
  template <typename Visit>
  void visit_not_finite(const std::byte* data, Visit visit) const;

  Reduction reduction_;  // For an average of complex numbers, `dtype` is that of their parts.
  // Whether to divide by the number of members instead of multiplying by its reciprocal. This is
  // true for a float average without a postscale, unless the reciprocal is exact. A rounded
  // reciprocal can miss a result that the type represents exactly.
  bool divides_;
  size_t unit_;
  size_t count_;
  CombineKernel combine_;
  FloatKernels floats_;
  std::vector<double> wide_sums_;  // NaN for an element whose running sum has not overflowed.
};

}  // namespace hvdrun::runtime
