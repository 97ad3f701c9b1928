#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "runtime/cpu/arithmetic.h"
#include "runtime/ops/types.h"

namespace hvdrun::runtime {
namespace {

using testing::ElementsAre;

std::vector<const Kernels*> usable_sets() {
  std::vector<const Kernels*> sets{&kBaselineKernels};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) sets.push_back(&kAvx2Kernels);
  if (__builtin_cpu_supports("avx512bw")) sets.push_back(&kAvx512Kernels);
#endif
  return sets;
}

template <typename T>
std::vector<T> combined(hvdrun_dtype dtype, hvdrun_reduction op, std::vector<T> a,
                        const std::vector<T>& b) {
  kernels().combine(dtype, op)(a.data(), a.data(), b.data(), a.size() * sizeof(T) / size_of(dtype));
  return a;
}

template <typename T>
std::vector<T> scaled(hvdrun_dtype dtype, std::vector<T> values, double factor) {
  scale_into(values.data(), values.data(), values.size(), dtype, factor);
  return values;
}

TEST(Kernels, IntegersWrapAndTruncateTowardZero) {
  EXPECT_THAT(scaled(HVDRUN_UINT8, combined<uint8_t>(HVDRUN_UINT8, HVDRUN_SUM, {200}, {200}), 0.5),
              ElementsAre(72));
  EXPECT_THAT(scaled<int32_t>(HVDRUN_INT32, {-3, 3}, 0.5), ElementsAre(-1, 1));
  EXPECT_THAT(combined<int64_t>(HVDRUN_INT64, HVDRUN_SUM, {INT64_MAX}, {1}),
              ElementsAre(INT64_MIN));
  EXPECT_THAT(combined<uint16_t>(HVDRUN_UINT16, HVDRUN_PRODUCT, {65535}, {65535}), ElementsAre(1));
  EXPECT_THAT(scaled<int64_t>(HVDRUN_INT64, {INT64_MAX - 1}, 1), ElementsAre(INT64_MAX - 1));
}

TEST(Kernels, BoolsAreOrAndAnd) {
  EXPECT_THAT(combined<uint8_t>(HVDRUN_BOOL, HVDRUN_SUM, {0, 1, 1}, {0, 0, 1}),
              ElementsAre(0, 1, 1));
  EXPECT_THAT(combined<uint8_t>(HVDRUN_BOOL, HVDRUN_PRODUCT, {0, 1, 1}, {0, 0, 1}),
              ElementsAre(0, 0, 1));
}

TEST(Kernels, MinAndMaxPassANanOnFromEitherSide) {
  for (const hvdrun_reduction op : {HVDRUN_MIN, HVDRUN_MAX}) {
    EXPECT_THAT(combined<float>(HVDRUN_FLOAT32, op, {NAN, 1}, {1, NAN}),
                testing::Each(testing::IsNan()));
  }
}

TEST(Kernels, ComplexNumbersMultiplyAsSuch) {
  EXPECT_THAT(combined<float>(HVDRUN_COMPLEX64, HVDRUN_PRODUCT, {1, 2}, {3, 4}),
              ElementsAre(-5, 10));
}

TEST(Kernels, HalvesRoundToNearestEven) {
  // 2048 + 1 and 2050 + 1; the largest finite value twice; two smallest subnormals.
  EXPECT_THAT(combined<uint16_t>(HVDRUN_FLOAT16, HVDRUN_SUM, {0x6800, 0x6801, 0x7bff, 1},
                                 {0x3c00, 0x3c00, 0x7bff, 1}),
              ElementsAre(0x6800, 0x6802, 0x7c00, 2));
  // 256 + 1 and 258 + 1.
  EXPECT_THAT(combined<uint16_t>(HVDRUN_BFLOAT16, HVDRUN_SUM, {0x4380, 0x4381}, {0x3f80, 0x3f80}),
              ElementsAre(0x4380, 0x4382));
}

TEST(Kernels, EveryInstructionSetScalesEveryFloat16Alike) {
  std::vector<uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  for (const double factor : {1.0, 0.3, 1e-4, 77.7}) {
    std::vector<uint16_t> expected(all.size());
    kBaselineKernels.scale(HVDRUN_FLOAT16)(expected.data(), all.data(), all.size(), factor);
    EXPECT_EQ(expected[0x3c00] == 0x3c00, factor == 1);
    for (const Kernels* set : usable_sets()) {
      std::vector<uint16_t> got(all.size());
      set->scale(HVDRUN_FLOAT16)(got.data(), all.data(), all.size(), factor);
      EXPECT_TRUE(got == expected) << factor;
    }
  }
}

TEST(Kernels, EveryInstructionSetCombinesEveryTypeAlike) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> a(2002);
  std::vector<uint64_t> b(a.size());
  // With this bit clear in every 16, no float of any width is a NaN, whose payload may vary.
  for (auto* words : {&a, &b}) {
    for (uint64_t& word : *words) word = random() & 0xbfffbfffbfffbfff;
  }
  for (int type = 0; type <= HVDRUN_UINT64; ++type) {
    const auto dtype = static_cast<hvdrun_dtype>(type);
    for (const hvdrun_reduction op : {HVDRUN_SUM, HVDRUN_MIN, HVDRUN_MAX, HVDRUN_PRODUCT}) {
      for (const Kernels* set : usable_sets()) {
        std::vector<uint64_t> got(a.size());
        set->combine(dtype, op)(got.data(), a.data(), b.data(), a.size() * 8 / size_of(dtype));
        EXPECT_TRUE(got == combined(dtype, op, a, b)) << name_of(dtype) << " " << name_of(op);
      }
    }
  }
}

TEST(Kernels, EveryInstructionSetStopsAddingJustBeforeAnOverflow) {
  constexpr size_t kCount = 2003;
  const std::pair<hvdrun_dtype, double> huge_values[] = {{HVDRUN_FLOAT16, 0x1p15},
                                                         {HVDRUN_BFLOAT16, -0x1p127},
                                                         {HVDRUN_FLOAT32, 0x1p127},
                                                         {HVDRUN_FLOAT64, -0x1p1023}};
  for (const Kernels* set : usable_sets()) {
    for (const auto& [dtype, huge] : huge_values) {
      for (const size_t overflow : {size_t{0}, size_t{1300}, kCount - 1}) {
        const FloatKernels floats = set->floats(dtype);
        std::vector<double> values(kCount, huge / 2);
        values[overflow] = huge;
        std::vector<uint64_t> data(kCount);
        floats.from_doubles(data.data(), values.data(), kCount);
        EXPECT_EQ(floats.skip_finite(data.data(), kCount), kCount);

        const size_t done = floats.add_while_finite(data.data(), data.data(), data.data(), kCount);
        ASSERT_LE(overflow - done, 512) << name_of(dtype);
        std::fill_n(values.begin(), done, huge);
        std::vector<double> got(kCount);
        floats.to_doubles(got.data(), data.data(), kCount);
        EXPECT_TRUE(got == values) << name_of(dtype);

        values[overflow] = NAN;
        floats.from_doubles(data.data(), values.data(), kCount);
        EXPECT_LE(overflow - floats.skip_finite(data.data(), kCount), 512) << name_of(dtype);
      }
    }
  }
}

TEST(Kernels, AdasumAddsOrthogonalVectorsAndAveragesEqualOnes) {
  const auto merged = [](std::vector<double> a, std::vector<double> b) {
    kernels().adasum(HVDRUN_FLOAT64, a.data(), a.data(), b.data(), a.size());
    return a;
  };
  EXPECT_THAT(merged({1, 0}, {0, 2}), ElementsAre(1, 2));
  EXPECT_THAT(merged({3, 4}, {3, 4}), ElementsAre(3, 4));
  EXPECT_THAT(merged({0, 0}, {3, 4}), ElementsAre(3, 4));
}

}  // namespace
}  // namespace hvdrun::runtime
