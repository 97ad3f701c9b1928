#pragma once

#include <cstddef>

#include "hvdrun/hvdrun.h"

namespace hvdrun::runtime {

struct Signature;

/// The arithmetic on one tensor: postscale * op(prescale * input) over `members` inputs.
struct Reduction {
  hvdrun_dtype dtype;
  hvdrun_reduction op;
  double prescale = 1;
  double postscale = 1;
  size_t members = 1;

  /// The largest prescale that an average of integers applies to its inputs.
  static constexpr double kLargestIntegerPrescale = 0x1p20;

  /// For an average, moves a prescale that could overflow the inputs into the postscale.
  static Reduction of(const Signature& signature, hvdrun_dtype dtype, size_t members);

  /// If true, the reduction must be computed with IntegerAverage.
  [[nodiscard]] bool averages_integers() const;
  /// True for an average of real or complex floats.
  [[nodiscard]] bool averages_floats() const;

  /// The factor for the combined inputs: the postscale, divided by `members` for an average.
  [[nodiscard]] double final_factor() const;
};

}  // namespace hvdrun::runtime
