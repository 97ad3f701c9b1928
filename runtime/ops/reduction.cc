#include "runtime/ops/reduction.h"

#include <cmath>
#include <limits>
#include <utility>

#include "runtime/ops/messages.h"

namespace hvdrun::runtime {

Reduction Reduction::of(const Signature& signature, hvdrun_dtype dtype, size_t members) {
  Reduction reduction{dtype, signature.reduction, signature.prescale, signature.postscale, members};
  // Integers are truncated after the prescale, so it is moved to the postscale only if too large.
  const double largest = reduction.averages_integers() ? kLargestIntegerPrescale : 1;
  // The kernels for most types round a factor to float.
  const bool product_fits =
      std::abs(signature.prescale * signature.postscale) <= std::numeric_limits<float>::max();
  if (reduction.op == HVDRUN_AVERAGE && std::abs(reduction.prescale) > largest && product_fits) {
    reduction.postscale *= std::exchange(reduction.prescale, 1);
  }
  return reduction;
}

bool Reduction::averages_integers() const {
  return op == HVDRUN_AVERAGE && dtype != HVDRUN_BOOL && !averages_floats();
}

bool Reduction::averages_floats() const {
  return op == HVDRUN_AVERAGE && (is_real_float(dtype) || is_complex(dtype));
}

double Reduction::final_factor() const {
  if (op != HVDRUN_AVERAGE) return postscale;
  const auto count = static_cast<double>(members);
  const double factor = postscale / count;
  // 49 * (1.0 / 49) is below 1, and the average of 49 ones should be 1.
  const bool falls_short = std::abs(factor * count) < std::abs(postscale);
  return falls_short ? std::nextafter(factor, 2 * factor) : factor;
}

}  // namespace hvdrun::runtime
