#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/arithmetic.h"
#include "runtime/ops/reduction.h"

namespace hvdrun::runtime {

/// Combines the operands of one stretch of a reduction, one after the other, and scales the result.
///
/// An average of floats is summed in its own type, which is fast and loses nothing to underflow.
/// An element whose running sum overflows continues in a table of wide sums: doubles that are
/// scaled down far enough for any number of ranks. The table exists only once it is needed.
///
/// An average of integers must first be turned into a sum by IntegerAverage.
class Accumulator {
 public:
  /// For a stretch of `bytes`.
  Accumulator(const Reduction& reduction, size_t bytes);

  /// out = so_far op next, for `bytes` that begin `offset` bytes into the stretch. `so_far` is the
  /// first operand or the previous call's result, and `out` may be either of the two inputs.
  void combine(size_t offset, std::byte* out, const std::byte* so_far, const std::byte* next,
               size_t bytes);

  /// Turns the combined stretch into the result, in place.
  void finish(std::byte* data) const;

  // These replace finish() for an average of floats that has more operands elsewhere. `partial`
  // is the stretch as combined here, and `result` is the scaled sum of all such partial sums.

  /// What the caller multiplies the sum of the partial sums by, before it calls divide().
  [[nodiscard]] double factor() const { return divides_ ? 1 : reduction_.final_factor(); }
  void divide(std::byte* result) const;
  /// Appends this rank's wide sum for each element of `result` that is not finite.
  void append_wide_sums(const std::byte* partial, const std::byte* result,
                        std::vector<double>& sums) const;
  /// Recomputes those elements from the totals of their wide sums. Returns the totals left over.
  std::span<const double> repair(std::byte* result, std::span<const double> totals) const;

 private:
  /// Elements that are converted to doubles at a time.
  static constexpr size_t kBlock = 512;

  void add_with_overflow(size_t first, std::byte* out, const std::byte* so_far,
                         const std::byte* next, size_t count);
  [[nodiscard]] double wide_sum(size_t index, double running_sum) const;
  [[nodiscard]] double average_of(double wide_sum) const;
  /// Calls `visit(first, values)` on blocks that cover all elements of `data` that are not finite.
  template <typename Visit>
  void visit_not_finite(const std::byte* data, Visit visit) const;

  Reduction reduction_;  // For an average of complex numbers, `dtype` is that of their parts.
  // A plain average is divided by its count, unless the count's reciprocal is exact. The product
  // with a rounded reciprocal can miss a result that the type holds exactly.
  bool divides_;
  size_t unit_;
  size_t count_;
  CombineKernel combine_;
  FloatKernels floats_;
  std::vector<double> wide_sums_;  // NaN where the running sum itself is right.
};

}  // namespace hvdrun::runtime
