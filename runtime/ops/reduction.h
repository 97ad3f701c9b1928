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

  /// The prescale of an average of integers is at most this.
  static constexpr double kLargestIntegerPrescale = 0x1p20;

  /// An average's prescale that could overflow the inputs becomes part of the postscale.
  static Reduction of(const Signature& signature, hvdrun_dtype dtype, size_t members);

  /// Such a reduction goes through IntegerAverage.
  [[nodiscard]] bool averages_integers() const;
  /// Real or complex ones.
  [[nodiscard]] bool averages_floats() const;

  /// What the combined inputs are multiplied by: the postscale, over `members` for an average.
  [[nodiscard]] double final_factor() const;
};

}  // namespace hvdrun::runtime
