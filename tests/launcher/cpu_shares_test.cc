#include "launcher/job/cpu_shares.h"

#include <gtest/gtest.h>

namespace hvdrun::launcher {
namespace {

using Lists = std::vector<CpuList>;

// Two sockets of two cores, each core with two threads.
const Lists kCores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};
const CpuList kSocket0{0, 1, 4, 5};
const CpuList kSocket1{2, 3, 6, 7};

TEST(CpuShares, RanksGetWholeCores) {
  EXPECT_EQ(share_cpus(kCores, Lists(3)), (Lists{{0, 4}, {1, 5}, {2, 3, 6, 7}}));
}

TEST(CpuShares, RanksDivideTheSocketOfTheirGpu) {
  EXPECT_EQ(share_cpus(kCores, {kSocket1, kSocket0, kSocket1}), (Lists{{2, 6}, kSocket0, {3, 7}}));
}

TEST(CpuShares, CoresAreSplitAndThenSharedWhenRanksOutnumberThem) {
  EXPECT_EQ(share_cpus({{0, 1}}, Lists(2)), (Lists{{0}, {1}}));
  EXPECT_EQ(share_cpus({{0, 1}}, Lists(4)), (Lists{{0}, {0}, {1}, {1}}));
}

TEST(CpuShares, AGpuNearNoAllowedCpuGetsWhatThereIs) {
  EXPECT_EQ(share_cpus({{0}, {1}}, {{8, 9}}), (Lists{{0, 1}}));
}

}  // namespace
}  // namespace hvdrun::launcher
