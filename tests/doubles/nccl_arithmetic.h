#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

#include "../../runtime/gpu/driver/scalars.h"

namespace doubles {

/// By ncclDataType_t.
constexpr size_t kTypeSizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};

/// `op` is an ncclRedOp_t: sum, product, max, min.
template <typename T>
T combine(T a, T b, int op) {
  using namespace hvdrun::gpu;
  if constexpr (std::is_same_v<T, Half>) {
    return to_half(combine(to_float(a), to_float(b), op));
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return to_bfloat16(combine(to_float(a), to_float(b), op));
  } else {
    if (op >= 2) return op == 2 ? std::max(a, b) : std::min(a, b);
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    // NOLINTBEGIN(bugprone-signed-char-misuse): an int8 is a number here.
    const auto x = static_cast<Wrapping>(a);
    const auto y = static_cast<Wrapping>(b);
    // NOLINTEND(bugprone-signed-char-misuse)
    return static_cast<T>(op == 0 ? x + y : x * y);
  }
}

template <typename T>
void fold_as(std::string& total, const std::string& part, int op) {
  auto* values = reinterpret_cast<T*>(total.data());
  const auto* others = reinterpret_cast<const T*>(part.data());
  for (size_t index = 0; index < total.size() / sizeof(T); ++index) {
    values[index] = combine(values[index], others[index], op);
  }
}

inline void fold(std::string& total, const std::string& part, int type, int op) {
  constexpr decltype(&fold_as<float>) kFolds[] = {fold_as<int8_t>,
                                                  fold_as<uint8_t>,
                                                  fold_as<int32_t>,
                                                  fold_as<uint32_t>,
                                                  fold_as<int64_t>,
                                                  fold_as<uint64_t>,
                                                  fold_as<hvdrun::gpu::Half>,
                                                  fold_as<float>,
                                                  fold_as<double>,
                                                  fold_as<hvdrun::gpu::Bfloat16>};
  kFolds[type](total, part, op);
}

template <typename T>
void divide_as(std::string& part, T factor) {
  auto* values = reinterpret_cast<T*>(part.data());
  for (size_t index = 0; index < part.size() / sizeof(T); ++index) {
    values[index] = combine(values[index], factor, 1);
  }
}

/// For 32-bit and 64-bit floats only.
inline void divide(std::string& part, int type, int divisor) {
  if (type == 7) return divide_as(part, 1.0F / static_cast<float>(divisor));
  if (type == 8) return divide_as(part, 1.0 / divisor);
  std::abort();
}

}  // namespace doubles
