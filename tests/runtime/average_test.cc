#include <gmock/gmock.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "runtime/cpu/accumulator.h"
#include "runtime/cpu/integer_average.h"
#include "thread_job.h"

namespace hvdrun::runtime {
namespace {

template <typename T>
std::byte* bytes_of(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

/// The average of one value from each rank.
template <typename T>
T average(hvdrun_dtype dtype, std::vector<T> values, double prescale = 1, double postscale = 1) {
  const IntegerAverage average({dtype, HVDRUN_AVERAGE, prescale, postscale, values.size()});
  const size_t size = average.wide_size();
  std::vector<int64_t> room(2 * values.size());
  std::byte* const wide = bytes_of(room);
  average.widen(wide, values.data(), values.size());
  Accumulator sum(average.sum(), size);
  for (size_t i = 1; i < values.size(); ++i) sum.combine(0, wide, wide, wide + i * size, size);
  T result{};
  average.narrow(&result, wide, 1);
  return result;
}

TEST(IntegerAverage, OfEqualIntegersIsThatIntegerAtAnySize) {
  for (size_t ranks = 1; ranks <= 1000; ++ranks) {
    for (const int64_t value : {1L, -7L, INT64_MAX, INT64_MIN + 1}) {
      EXPECT_EQ(average(HVDRUN_INT64, std::vector(ranks, value)), value) << ranks;
    }
  }
  // Their sum is beyond an int32, which carries these for fewer ranks.
  EXPECT_EQ(average(HVDRUN_UINT16, std::vector<uint16_t>(40000, 65535)), 65535);
}

TEST(IntegerAverage, EachScalingTruncatesTowardZero) {
  EXPECT_EQ(average<int8_t>(HVDRUN_INT8, {-1, -2}), -1);
  EXPECT_EQ(average<int8_t>(HVDRUN_INT8, {-3, -3}, 1.5, 2), -8);
  EXPECT_EQ(average<int64_t>(HVDRUN_INT64, {INT64_MIN, INT64_MIN + 1}), INT64_MIN + 1);
  EXPECT_EQ(average<uint64_t>(HVDRUN_UINT64, {UINT64_MAX, UINT64_MAX}, 0.5, 2), UINT64_MAX - 1);
}

TEST(IntegerAverage, ADecimalFactorActsAsWritten) {
  EXPECT_EQ(average<int32_t>(HVDRUN_INT32, {10, 10}, 0.3), 3);
  EXPECT_EQ(average<int32_t>(HVDRUN_INT32, {10, 10}, 1, 0.3), 3);
}

TEST(Accumulator, TheAverageOfTheLargestFloatsIsThatFloatAtAnySize) {
  for (size_t ranks = 1; ranks <= 200; ++ranks) {
    std::vector<float> next(1100, 1);
    next[700] = FLT_MAX;
    next.back() = -FLT_MAX;
    std::vector<float> sum = next;
    const size_t bytes = sum.size() * sizeof(float);
    Accumulator accumulator({HVDRUN_FLOAT32, HVDRUN_AVERAGE, 1, 1, ranks}, bytes);
    for (size_t i = 1; i < ranks; ++i) {
      // A transport delivers an operand in slices.
      for (size_t at = 0; at < bytes; at += bytes / 2) {
        std::byte* const slice = bytes_of(sum) + at;
        accumulator.combine(at, slice, slice, bytes_of(next) + at, bytes / 2);
      }
    }
    accumulator.finish(bytes_of(sum));
    EXPECT_EQ(sum[700], FLT_MAX) << ranks;
    EXPECT_EQ(sum.back(), -FLT_MAX) << ranks;
    EXPECT_THAT(sum, testing::Pointwise(testing::FloatEq(), next)) << ranks;
  }
}

class AverageOnHosts : public testing::TestWithParam<std::vector<int>> {};

TEST_P(AverageOnHosts, SurvivesAnOverflowAtAnyLevelAndKeepsSubnormals) {
  constexpr double kHuge = 0x1p1023;
  const int size = std::accumulate(GetParam().begin(), GetParam().end(), 0);
  // Element i is huge on the first i ranks, and the last element is subnormal.
  const auto tensor = [&](const auto& value_at) {
    std::vector<double> values(70'000);
    for (size_t i = 0; i < values.size(); ++i) {
      const int huge_ranks = static_cast<int>(i) % (size + 2);
      values[i] = huge_ranks > size ? 3 * DBL_TRUE_MIN : value_at(huge_ranks);
    }
    return values;
  };
  const std::vector<double> expected =
      tensor([&](int ranks) { return 1.0 * ranks / size * kHuge; });
  ThreadJob job(GetParam());
  job.each([&](Engine& engine) {
    std::vector<int64_t> bits;
    for (const double value :
         tensor([&](int ranks) { return engine.rank() < ranks ? kHuge : 0; })) {
      bits.push_back(std::bit_cast<int64_t>(value));
    }
    for (const auto kind : {HVDRUN_ALLREDUCE, HVDRUN_REDUCESCATTER}) {
      Call call(kind, "", bits);
      call.dtype = HVDRUN_FLOAT64;
      call.op.reduction = HVDRUN_AVERAGE;
      size_t index = 0;
      for (int rank = 0; kind == HVDRUN_REDUCESCATTER && rank < engine.rank(); ++rank) {
        index += share_of(bits.size(), size, rank);
      }
      const std::vector<int64_t> results = values_of(engine, *call.run(engine));
      ASSERT_GE(results.size(), bits.size() / size);
      for (const int64_t result : results) {
        ASSERT_EQ(std::bit_cast<double>(result), expected[index++]) << name_of(kind);
      }
    }
  });
}

// Nine hosts take two levels among themselves.
INSTANTIATE_TEST_SUITE_P(RanksPerHost, AverageOnHosts,
                         testing::Values(std::vector{3}, std::vector{1, 1, 1}, std::vector{2, 2},
                                         std::vector{1, 3, 2}, std::vector(9, 1),
                                         std::vector{2, 1, 1, 1, 1, 1, 1, 1, 1}));

}  // namespace
}  // namespace hvdrun::runtime
