// Compiled once per instruction set, with HVDRUN_KERNELS naming the table. So nothing here may have
// external linkage or call an inline function from a header: the linker could keep the wrong copy.

#include <cstdint>
#include <type_traits>

#ifdef __F16C__
#include <immintrin.h>
#endif

#include "runtime/cpu/arithmetic.h"

#ifdef __clang__
#define HVDRUN_NO_OVERLAP _Pragma("clang loop vectorize(assume_safety)")
#else
#define HVDRUN_NO_OVERLAP _Pragma("GCC ivdep")
#endif

namespace hvdrun::runtime {
namespace {

uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

struct Bfloat16 {
  uint16_t bits;

  static void widen(float* out, const Bfloat16* in, size_t count) {
    for (size_t i = 0; i < count; ++i) out[i] = float_of(uint32_t{in[i].bits} << 16);
  }
  static void narrow(Bfloat16* out, const float* in, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const uint32_t bits = bits_of(in[i]);
      const uint32_t nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
      out[i].bits = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : nearest_even;
    }
  }
};

struct Float16 {
  uint16_t bits;

  static float widen_one(uint32_t half) {
    const uint32_t magnitude = (half & 0x7fff) << 13;
    const uint32_t finite = bits_of(float_of(magnitude) * 0x1p112F);
    const uint32_t subnormal = bits_of(static_cast<float>(half & 0x3ff) * 0x1p-24F);
    const uint32_t exponent = half & 0x7c00;
    const uint32_t wide = exponent == 0x7c00 ? magnitude | 0x7f800000
                          : exponent == 0    ? subnormal
                                             : finite;
    return float_of((half & 0x8000) << 16 | wide);
  }
  static uint16_t narrow_one(float value) {
    const uint32_t sign = (bits_of(value) >> 16) & 0x8000;
    const uint32_t magnitude = bits_of(value) & 0x7fffffff;
    if (magnitude > 0x7f800000) return sign | 0x7e00 | ((magnitude >> 13) & 0x3ff);
    if (magnitude >= bits_of(65536.0F)) return sign | 0x7c00;
    // Adding 0.5 leaves a subnormal's rounded digits at the end of the sum.
    if (magnitude < bits_of(0x1p-14F)) return sign | (bits_of(float_of(magnitude) + 0.5F) & 0x7ff);
    return sign | (magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  }
  static void widen(float* out, const Float16* in, size_t count) {
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
      const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i));
      _mm256_storeu_ps(out + i, _mm256_cvtph_ps(halves));
    }
#endif
    for (; i < count; ++i) out[i] = widen_one(in[i].bits);
  }
  static void narrow(Float16* out, const float* in, size_t count) {
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8) {
      const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), halves);
    }
#endif
    for (; i < count; ++i) out[i].bits = narrow_one(in[i]);
  }
};

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename T>
struct Complex {
  T real, imaginary;
  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator*(Complex other) const {
    // GCC 12 would fuse these with the sums despite -ffp-contract=off, and round differently.
    const volatile T products[] = {real * other.real, imaginary * other.imaginary,
                                   real * other.imaginary, imaginary * other.real};
    return {products[0] - products[1], products[2] + products[3]};
  }
};

template <hvdrun_reduction Op, typename T>
T apply(T a, T b) {
  if constexpr (Op == HVDRUN_MIN) {
    return b < a || __builtin_isnan(static_cast<float>(b)) ? b : a;
  } else if constexpr (Op == HVDRUN_MAX) {
    return b > a || __builtin_isnan(static_cast<float>(b)) ? b : a;
  } else if constexpr (std::is_integral_v<T>) {
    using Wrapping = std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>;
    const auto left = static_cast<Wrapping>(static_cast<std::make_unsigned_t<T>>(a));
    const auto right = static_cast<Wrapping>(static_cast<std::make_unsigned_t<T>>(b));
    return static_cast<T>(Op == HVDRUN_SUM ? left + right : left * right);
  } else {
    return Op == HVDRUN_SUM ? a + b : a * b;
  }
}

/// Converts two 16-bit arrays to floats block by block, and calls `step(offset, size, a, b)` on
/// each block. `step` may change the floats.
template <typename Half, typename Step>
void in_floats(const void* a, const void* b, size_t count, Step step) {
  constexpr size_t kBlock = 512;
  float wide_a[kBlock];
  float wide_b[kBlock];
  for (size_t offset = 0; offset < count; offset += kBlock) {
    const size_t size = count - offset < kBlock ? count - offset : kBlock;
    Half::widen(wide_a, static_cast<const Half*>(a) + offset, size);
    if (b != nullptr) Half::widen(wide_b, static_cast<const Half*>(b) + offset, size);
    step(offset, size, wide_a, wide_b);
  }
}

template <hvdrun_reduction Op, typename T>
void combine(void* out, const void* a, const void* b, size_t count) {
  if constexpr (kIsHalf<T>) {
    in_floats<T>(a, b, count, [&](size_t offset, size_t size, float* left, float* right) {
      combine<Op, float>(left, left, right, size);
      T::narrow(static_cast<T*>(out) + offset, left, size);
    });
  } else {
    HVDRUN_NO_OVERLAP
    for (size_t i = 0; i < count; ++i) {
      static_cast<T*>(out)[i] = apply<Op>(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
    }
  }
}

template <typename T>
bool all_finite(const T* values, size_t count) {
  if constexpr (kIsHalf<T>) {
    // Adding one to the exponent carries into the sign bit only for an infinity or a NaN.
    constexpr uint16_t kExponentOne = std::is_same_v<T, Float16> ? 0x0400 : 0x0080;
    uint16_t carries = 0;
    for (size_t i = 0; i < count; ++i) carries |= (values[i].bits & 0x7fff) + kExponentOne;
    return carries < 0x8000;
  } else {
    // x - x has no bit set if x is finite, and is NaN otherwise.
    std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits = 0;
    for (size_t i = 0; i < count; ++i) {
      // NOLINTNEXTLINE(misc-redundant-expression)
      bits |= __builtin_bit_cast(decltype(bits), values[i] - values[i]);
    }
    return bits == 0;
  }
}

/// The elements that are checked for overflow at a time.
constexpr size_t kCheckedBlock = 512;

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif

/// Like add_while_finite below, but for whole groups of vectors only. Their sums stay in registers
/// until they have been checked, which the compiler does not achieve for a plain loop.
template <typename T>
size_t add_vectors_while_finite(T* out, const T* a, const T* b, size_t count) {
  using Vector [[gnu::vector_size(kVectorBytes), gnu::aligned(1), gnu::may_alias]] = T;
  using Words [[gnu::vector_size(kVectorBytes)]] = uint64_t;
  constexpr size_t kVectors = 8;
  constexpr size_t kGroup = kVectors * kVectorBytes / sizeof(T);
  size_t done = 0;
  for (; done + kGroup <= count; done += kGroup) {
    const Vector* const left = reinterpret_cast<const Vector*>(a + done);
    const Vector* const right = reinterpret_cast<const Vector*>(b + done);
    Vector sums[kVectors];
    Words not_finite{};
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i) {
      sums[i] = left[i] + right[i];
      // NOLINTNEXTLINE(misc-redundant-expression): only a finite value less itself is zero.
      not_finite |= reinterpret_cast<Words>(sums[i] - sums[i]);
    }
    uint64_t any = 0;
    for (size_t i = 0; i < kVectorBytes / sizeof any; ++i) any |= not_finite[i];
    if (any != 0) break;
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i) reinterpret_cast<Vector*>(out + done)[i] = sums[i];
  }
  return done;
}

template <typename T>
size_t add_while_finite(void* out, const void* a, const void* b, size_t count) {
  T* const result = static_cast<T*>(out);
  const T* const left = static_cast<const T*>(a);
  const T* const right = static_cast<const T*>(b);
  size_t done = 0;
  if constexpr (!kIsHalf<T>) done = add_vectors_while_finite(result, left, right, count);
  for (; done < count; done += kCheckedBlock) {
    const size_t size = count - done < kCheckedBlock ? count - done : kCheckedBlock;
    T sums[kCheckedBlock];
    combine<HVDRUN_SUM, T>(sums, left + done, right + done, size);
    if (!all_finite(sums, size)) return done;
    HVDRUN_NO_OVERLAP
    for (size_t i = 0; i < size; ++i) result[done + i] = sums[i];
  }
  return count;
}

template <typename T>
size_t skip_finite(const void* data, size_t count) {
  for (size_t done = 0; done < count; done += kCheckedBlock) {
    const size_t size = count - done < kCheckedBlock ? count - done : kCheckedBlock;
    if (!all_finite(static_cast<const T*>(data) + done, size)) return done;
  }
  return count;
}

template <typename T>
void to_doubles(double* out, const void* in, size_t count) {
  if constexpr (kIsHalf<T>) {
    in_floats<T>(in, nullptr, count, [&](size_t offset, size_t size, float* values, float*) {
      to_doubles<float>(out + offset, values, size);
    });
  } else {
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<const T*>(in)[i];
  }
}

template <typename T>
void from_doubles(void* out, const double* in, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if constexpr (kIsHalf<T>) {
      const auto value = static_cast<float>(in[i]);
      T::narrow(static_cast<T*>(out) + i, &value, 1);
    } else {
      static_cast<T*>(out)[i] = static_cast<T>(in[i]);
    }
  }
}

template <typename T>
T from_double(double value) {
  if (value >= 0x1p63) {
    if (std::is_signed_v<T>) return static_cast<T>(INT64_MAX);
    return static_cast<T>(value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX);
  }
  return static_cast<T>(value >= -0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
}

template <typename T>
void scale(void* out, const void* in, size_t count, double factor) {
  if constexpr (kIsHalf<T>) {
    in_floats<T>(in, nullptr, count, [&](size_t offset, size_t size, float* values, float*) {
      scale<float>(values, values, size, factor);
      T::narrow(static_cast<T*>(out) + offset, values, size);
    });
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto rounded = static_cast<T>(factor);
    HVDRUN_NO_OVERLAP
    for (size_t i = 0; i < count; ++i)
      static_cast<T*>(out)[i] = static_cast<const T*>(in)[i] * rounded;
  } else if constexpr (std::is_integral_v<T>) {
    for (size_t i = 0; i < count; ++i) {
      static_cast<T*>(out)[i] =
          from_double<T>(static_cast<double>(static_cast<const T*>(in)[i]) * factor);
    }
  } else {
    scale<decltype(T::real)>(out, in, 2 * count, factor);
  }
}

template <typename T>
void divide(void* data, size_t count, size_t divisor) {
  if constexpr (kIsHalf<T>) {
    in_floats<T>(data, nullptr, count, [&](size_t offset, size_t size, float* values, float*) {
      divide<float>(values, size, divisor);
      T::narrow(static_cast<T*>(data) + offset, values, size);
    });
  } else {
    for (size_t i = 0; i < count; ++i) static_cast<T*>(data)[i] /= static_cast<T>(divisor);
  }
}

template <typename T>
void adasum(void* out, const void* a, const void* b, size_t count) {
  const auto walk = [&](auto step) {
    if constexpr (kIsHalf<T>) {
      in_floats<T>(a, b, count, step);
    } else {
      step(0, count, static_cast<const T*>(a), static_cast<const T*>(b));
    }
  };
  double ab = 0;
  double aa = 0;
  double bb = 0;
  walk([&](size_t, size_t size, const auto* left, const auto* right) {
    for (size_t i = 0; i < size; ++i) {
      ab += double{left[i]} * right[i];
      aa += double{left[i]} * left[i];
      bb += double{right[i]} * right[i];
    }
  });
  const double weight_a = aa > 0 ? 1 - ab / (2 * aa) : 1;
  const double weight_b = bb > 0 ? 1 - ab / (2 * bb) : 1;
  walk([&](size_t offset, size_t size, auto* left, const auto* right) {
    T* const merged = static_cast<T*>(out) + offset;
    if constexpr (kIsHalf<T>) {
      for (size_t i = 0; i < size; ++i) left[i] = weight_a * left[i] + weight_b * right[i];
      T::narrow(merged, left, size);
    } else {
      for (size_t i = 0; i < size; ++i) merged[i] = weight_a * left[i] + weight_b * right[i];
    }
  });
}

template <typename Visit>
auto with_type(hvdrun_dtype dtype, Visit visit) {
  switch (dtype) {
    case HVDRUN_BOOL:
    case HVDRUN_UINT8:
      return visit(uint8_t{});
    case HVDRUN_INT8:
      return visit(int8_t{});
    case HVDRUN_UINT16:
      return visit(uint16_t{});
    case HVDRUN_INT16:
      return visit(int16_t{});
    case HVDRUN_UINT32:
      return visit(uint32_t{});
    case HVDRUN_INT32:
      return visit(int32_t{});
    case HVDRUN_UINT64:
      return visit(uint64_t{});
    case HVDRUN_INT64:
      return visit(int64_t{});
    case HVDRUN_FLOAT16:
      return visit(Float16{});
    case HVDRUN_BFLOAT16:
      return visit(Bfloat16{});
    case HVDRUN_FLOAT32:
      return visit(float{});
    case HVDRUN_FLOAT64:
      return visit(double{});
    case HVDRUN_COMPLEX64:
      return visit(Complex<float>{});
    case HVDRUN_COMPLEX128:
      return visit(Complex<double>{});
  }
  __builtin_trap();
}

CombineKernel pick_combine(hvdrun_dtype dtype, hvdrun_reduction op) {
  if (dtype == HVDRUN_BOOL) op = op == HVDRUN_SUM || op == HVDRUN_MAX ? HVDRUN_MAX : HVDRUN_MIN;
  return with_type(dtype, [op]<typename T>(T) -> CombineKernel {
    if constexpr (std::is_arithmetic_v<T> || kIsHalf<T>) {
      if (op == HVDRUN_MIN) return combine<HVDRUN_MIN, T>;
      if (op == HVDRUN_MAX) return combine<HVDRUN_MAX, T>;
    }
    return op == HVDRUN_PRODUCT ? combine<HVDRUN_PRODUCT, T> : combine<HVDRUN_SUM, T>;
  });
}

ScaleKernel pick_scale(hvdrun_dtype dtype) {
  return with_type(dtype, []<typename T>(T) -> ScaleKernel { return scale<T>; });
}

FloatKernels pick_floats(hvdrun_dtype dtype) {
  return with_type(dtype, []<typename T>(T) -> FloatKernels {
    if constexpr (std::is_floating_point_v<T> || kIsHalf<T>) {
      return {add_while_finite<T>, skip_finite<T>, to_doubles<T>, from_doubles<T>, divide<T>};
    }
    return {};
  });
}

void merge(hvdrun_dtype dtype, void* out, const void* a, const void* b, size_t count) {
  with_type(dtype, [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T> || kIsHalf<T>) adasum<T>(out, a, b, count);
  });
}

}  // namespace

const Kernels HVDRUN_KERNELS{pick_combine, pick_scale, pick_floats, merge};

}  // namespace hvdrun::runtime
