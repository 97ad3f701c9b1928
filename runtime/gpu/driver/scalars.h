#pragma once

// Arithmetic on single values. The 16-bit floats are converted with integer operations instead of
// each vendor's header: the kernels are memory-bound anyway, and tests can run the same code.

#include <stdint.h>

#include "kernel_arguments.h"

namespace hvdrun::gpu {

struct Half {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};
struct Boolean {
  uint8_t byte;
};
struct TwoInt64 {
  int64_t low;
  int64_t high;
};

template <typename To, typename From>
__device__ inline To reinterpret(From value) {
  To result;
#ifdef __CUDACC_RTC__
  memcpy(&result, &value, sizeof result);  // NVRTC has it built in under this name only.
#else
  __builtin_memcpy(&result, &value, sizeof result);
#endif
  return result;
}

__device__ inline float to_float(Half value) {
  const uint32_t sign = uint32_t{value.bits & 0x8000U} << 16;
  const uint32_t rest = value.bits & 0x7fffU;
  if (rest >= 0x7c00) return reinterpret<float>(sign | 0x7f800000U | rest << 13);
  if (rest >= 0x0400) return reinterpret<float>(sign | ((rest << 13) + (112U << 23)));
  return reinterpret<float>(sign | reinterpret<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

/// Shifts right, rounding to the nearest and ties to even.
__device__ inline uint32_t shift_rounding(uint32_t value, uint32_t shift) {
  return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

__device__ inline Half to_half(float value) {
  const auto bits = reinterpret<uint32_t>(value);
  const uint32_t rest = bits & 0x7fffffffU;
  const uint32_t exponent = rest >> 23;
  uint32_t half = 0;
  if (exponent >= 143) {
    half = rest > 0x7f800000U ? 0x7e00 : 0x7c00;
  } else if (exponent >= 113) {
    half = shift_rounding(rest - (112U << 23), 13);
  } else if (exponent >= 102) {
    half = shift_rounding((rest & 0x7fffffU) | 0x800000U, 126 - exponent);
  }
  return {static_cast<uint16_t>((bits >> 16 & 0x8000U) | half)};
}

__device__ inline float to_float(Bfloat16 value) {
  return reinterpret<float>(uint32_t{value.bits} << 16);
}

__device__ inline Bfloat16 to_bfloat16(float value) {
  const auto bits = reinterpret<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return {static_cast<uint16_t>(is_nan ? bits >> 16 | 0x40 : shift_rounding(bits, 16))};
}

template <typename Integer>
__device__ inline Integer scaled(Integer value, const Scale& scale) {
  if (scale.factor == 1) {
    return scale.divisor == 1 ? value : static_cast<Integer>(value / scale.divisor);
  }
  const double result = static_cast<double>(value) * scale.factor / scale.divisor;
  return static_cast<Integer>(result < 0 ? static_cast<uint64_t>(static_cast<int64_t>(result))
                                         : static_cast<uint64_t>(result));
}
__device__ inline float scaled(float value, const Scale& scale) {
  return scale.divisor == 1 ? value * scale.short_ratio : value / scale.short_inverse;
}
__device__ inline double scaled(double value, const Scale& scale) {
  return scale.divisor == 1 ? value * scale.ratio : value / scale.inverse;
}
__device__ inline Half scaled(Half value, const Scale& scale) {
  return to_half(to_float(value) * scale.short_ratio);
}
__device__ inline Bfloat16 scaled(Bfloat16 value, const Scale& scale) {
  return to_bfloat16(to_float(value) * scale.short_ratio);
}
__device__ inline Boolean scaled(Boolean value, const Scale&) {
  return {static_cast<uint8_t>(value.byte != 0)};
}

// widened() converts an input of an average to the wider type in which it is summed.

__device__ inline float widened(Half value, const Scale& scale) {
  return to_float(value) * scale.short_ratio;
}
template <typename Integer>
__device__ inline auto widened(Integer value, const Scale&) {
  if constexpr (sizeof(Integer) == 8) {
    return TwoInt64{static_cast<int64_t>(value & 0xffffffff), static_cast<int64_t>(value >> 32)};
  } else {
    return int64_t{value};
  }
}

// average_of() turns a sum of widened() values into the average, which fits the inputs' type.

__device__ inline Half average_of(float sum, const Scale& scale) {
  return to_half(sum * scale.short_ratio);
}
__device__ inline int64_t average_of(int64_t sum, const Scale& scale) {
  return sum / scale.divisor;
}
__device__ inline uint64_t average_of(TwoInt64 sum, const Scale& scale) {
  // Long division in two digits of 32 bits. It rounds down, which the last term corrects.
  const int64_t high = sum.high + (sum.low >> 32);
  const int64_t remainder = (high % scale.divisor + scale.divisor) % scale.divisor;
  const int64_t rest = remainder << 32 | (sum.low & 0xffffffff);
  return (static_cast<uint64_t>((high - remainder) / scale.divisor) << 32) + rest / scale.divisor +
         (high < 0 && rest % scale.divisor != 0 ? 1 : 0);
}

}  // namespace hvdrun::gpu
