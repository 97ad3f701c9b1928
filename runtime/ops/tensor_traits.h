// The traits of each element type, reduction and device. The Python extension includes this header
// too, so it may depend only on the C API.
#pragma once

#include "runtime/ops/operations.h"

namespace hvdrun::runtime {

struct DtypeTraits {
  enum class Family : uint8_t { kBool, kInteger, kRealFloat, kComplex };

  hvdrun_dtype number;
  std::string_view name;
  size_t size;
  Family family;
};

inline constexpr auto kDtypes = [] {
  using Family = DtypeTraits::Family;
  return std::to_array<DtypeTraits>({
      {HVDRUN_UINT8, "uint8", 1, Family::kInteger},
      {HVDRUN_INT8, "int8", 1, Family::kInteger},
      {HVDRUN_UINT16, "uint16", 2, Family::kInteger},
      {HVDRUN_INT16, "int16", 2, Family::kInteger},
      {HVDRUN_INT32, "int32", 4, Family::kInteger},
      {HVDRUN_INT64, "int64", 8, Family::kInteger},
      {HVDRUN_FLOAT16, "float16", 2, Family::kRealFloat},
      {HVDRUN_FLOAT32, "float32", 4, Family::kRealFloat},
      {HVDRUN_FLOAT64, "float64", 8, Family::kRealFloat},
      {HVDRUN_BOOL, "bool", 1, Family::kBool},
      {HVDRUN_BFLOAT16, "bfloat16", 2, Family::kRealFloat},
      {HVDRUN_COMPLEX64, "complex64", 8, Family::kComplex},
      {HVDRUN_COMPLEX128, "complex128", 16, Family::kComplex},
      {HVDRUN_UINT32, "uint32", 4, Family::kInteger},
      {HVDRUN_UINT64, "uint64", 8, Family::kInteger},
  });
}();

template <typename Enum>
struct NamedNumber {
  Enum number;
  std::string_view name;
};

inline constexpr auto kReductions = std::to_array<NamedNumber<hvdrun_reduction>>({
    {HVDRUN_AVERAGE, "Average"},
    {HVDRUN_SUM, "Sum"},
    {HVDRUN_ADASUM, "Adasum"},
    {HVDRUN_MIN, "Min"},
    {HVDRUN_MAX, "Max"},
    {HVDRUN_PRODUCT, "Product"},
});

inline constexpr auto kDevices = std::to_array<NamedNumber<hvdrun_device>>({
    {HVDRUN_CPU, "CPU"},
    {HVDRUN_CUDA, "CUDA"},
    {HVDRUN_ROCM, "ROCm"},
});

static_assert(is_indexed_by_number(kDtypes) && is_indexed_by_number(kReductions) &&
              is_indexed_by_number(kDevices));

constexpr bool is_known(hvdrun_dtype dtype) {
  return static_cast<uint32_t>(dtype) < kDtypes.size();
}
constexpr bool is_known(hvdrun_reduction reduction) {
  return static_cast<uint32_t>(reduction) < kReductions.size();
}
constexpr bool is_known(hvdrun_device device) {
  return static_cast<uint32_t>(device) < kDevices.size();
}

constexpr std::string_view name_of(hvdrun_dtype dtype) { return kDtypes.at(dtype).name; }
constexpr std::string_view name_of(hvdrun_reduction reduction) {
  return kReductions.at(reduction).name;
}
constexpr std::string_view name_of(hvdrun_device device) { return kDevices.at(device).name; }

constexpr size_t size_of(hvdrun_dtype dtype) { return kDtypes.at(dtype).size; }
constexpr bool is_real_float(hvdrun_dtype dtype) {
  return kDtypes.at(dtype).family == DtypeTraits::Family::kRealFloat;
}
constexpr bool is_complex(hvdrun_dtype dtype) {
  return kDtypes.at(dtype).family == DtypeTraits::Family::kComplex;
}

}  // namespace hvdrun::runtime
