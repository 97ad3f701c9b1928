#include "runtime/cpu/integer_average.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/ops/types.h"

namespace hvdrun::runtime {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

/// A prescaled value of up to 84 bits, in parts that two million ranks can sum without a carry.
struct TwoInt64 {
  static constexpr int kLowBits = 42;
  int64_t low;
  int64_t high;
};

template <typename WideType, typename Integer>
WideType to_wide_type(Integer value) {
  if constexpr (std::is_same_v<WideType, TwoInt64>) {
    constexpr Int128 kLowMask = (Int128{1} << TwoInt64::kLowBits) - 1;
    return {static_cast<int64_t>(Int128{value} & kLowMask),
            static_cast<int64_t>(Int128{value} >> TwoInt64::kLowBits)};
  } else {
    return static_cast<WideType>(value);
  }
}

int32_t value_of(int32_t total) { return total; }
int64_t value_of(int64_t total) { return total; }
Int128 value_of(TwoInt64 total) { return (Int128{total.high} << TwoInt64::kLowBits) + total.low; }

Uint128 shifted(Uint128 value, int left) {
  if (std::abs(left) >= 128) return 0;
  return left >= 0 ? value << left : value >> -left;
}

/// value * factor, truncated toward zero, modulo 2^128.
Int128 times(Int128 value, double factor) {
  const Uint128 magnitude = value < 0 ? -static_cast<Uint128>(value) : value;
  if (magnitude < Uint128{1} << 53) {
    // A small product is rounded first, so that 10 * 0.3 is 3 although the double 0.3 is below
    // 3/10.
    const double product = static_cast<double>(static_cast<int64_t>(value)) * factor;
    if (std::abs(product) < 0x1p40) return static_cast<int64_t>(product);
  }
  int exponent = 0;
  const double fraction = std::frexp(std::min(std::abs(factor), 0x1p127), &exponent);
  const auto digits = static_cast<uint64_t>(std::ldexp(fraction, 53));
  exponent -= 53;
  // The product of the magnitude and the digits is high * 2^64 + low.
  const Uint128 lower_product = Uint128{static_cast<uint64_t>(magnitude)} * digits;
  const Uint128 high = (magnitude >> 64) * digits + (lower_product >> 64);
  const auto low = static_cast<uint64_t>(lower_product);
  const Uint128 product = shifted(high, exponent + 64) + shifted(low, exponent);
  return static_cast<Int128>((value < 0) != (factor < 0) ? -product : product);
}

}  // namespace

IntegerAverage::IntegerAverage(const Reduction& average) : average_(average) {
  const double largest_input = std::ldexp(1, static_cast<int>(8 * size_of(average.dtype)));
  const double largest_sum = largest_input * std::max(std::abs(average.prescale), 1.0) *
                             static_cast<double>(average.members);
  if (largest_sum < 0x1p63) wide_type_ = largest_sum < 0x1p31 ? WideType::kInt32 : WideType::kInt64;
}

Reduction IntegerAverage::sum() const {
  return {wide_type_ == WideType::kInt32 ? HVDRUN_INT32 : HVDRUN_INT64, HVDRUN_SUM};
}

size_t IntegerAverage::wide_size() const {
  return wide_type_ == WideType::kTwoInt64 ? sizeof(TwoInt64) : size_of(sum().dtype);
}

template <typename Visit>
void IntegerAverage::with_types(Visit visit) const {
  const auto with_carrier = [&](auto value) {
    if (wide_type_ == WideType::kInt32) return visit(value, int32_t{});
    if (wide_type_ == WideType::kInt64) return visit(value, int64_t{});
    visit(value, TwoInt64{});
  };
  switch (average_.dtype) {
    case HVDRUN_INT8:
      return with_carrier(int8_t{});
    case HVDRUN_UINT8:
      return with_carrier(uint8_t{});
    case HVDRUN_INT16:
      return with_carrier(int16_t{});
    case HVDRUN_UINT16:
      return with_carrier(uint16_t{});
    case HVDRUN_INT32:
      return with_carrier(int32_t{});
    case HVDRUN_UINT32:
      return with_carrier(uint32_t{});
    case HVDRUN_INT64:
      return with_carrier(int64_t{});
    default:
      HVDRUN_CHECK(average_.dtype == HVDRUN_UINT64);
      return with_carrier(uint64_t{});
  }
}

void IntegerAverage::widen(void* out, const void* in, size_t count) const {
  with_types([=, prescale = average_.prescale]<typename T, typename Wide>(T, Wide) {
    const auto* const values = static_cast<const T*>(in);
    std::transform(values, values + count, static_cast<Wide*>(out), [=](T value) {
      return prescale == 1 ? to_wide_type<Wide>(value) : to_wide_type<Wide>(times(value, prescale));
    });
  });
}

void IntegerAverage::narrow(void* out, const void* in, size_t count) const {
  const auto members = static_cast<int32_t>(average_.members);
  with_types([=, postscale = average_.postscale]<typename T, typename Wide>(T, Wide) {
    const auto* const totals = static_cast<const Wide*>(in);
    std::transform(totals, totals + count, static_cast<T*>(out), [=](Wide total) {
      return postscale == 1 ? static_cast<T>(value_of(total) / members)
                            : static_cast<T>(times(value_of(total), postscale) / members);
    });
  });
}

}  // namespace hvdrun::runtime
