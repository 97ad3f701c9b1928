#include "runtime/gpu/route.h"

#include <gmock/gmock.h>

#include <cstring>

namespace hvdrun::gpu {
namespace {

RankSupport support(char bus, int version = 22707) {
  return {.kind = HVDRUN_CUDA, .version = version, .pci_address = {bus}};
}

std::string obstacle(const std::vector<RankSupport>& supports) {
  const runtime::Roster roster{{"a", "b"}, {0, 0, 0, 1}};
  return choose_route(supports, {1, 2, 3}, roster).obstacle;
}

TEST(Route, OneAddressOnTwoHostsIsTwoGpus) {
  EXPECT_EQ(obstacle({support('1'), support('2'), support('1')}), "");
  EXPECT_THAT(obstacle({support('1'), support('1'), support('1')}),
              testing::EndsWith("share the GPU 1"));
}

TEST(Route, UnlikeVersionsDoNotMeet) {
  EXPECT_EQ(obstacle({support('1'), support('2'), support('1', 22105)}),
            "rank 1 on a has NCCL 2.27.7 and rank 3 on b has 2.21.5");
}

TEST(Route, ARankWithoutKernelsDecidesForGoodButOneShortOfMemoryOnlyForNow) {
  const runtime::Roster roster{{"a"}, {0, 0}};
  std::vector<RankSupport> supports = {support('1'), support('2')};
  std::strcpy(supports[1].error, "why");
  supports[1].missing = RankSupport::MissingPart::kKernels;
  EXPECT_EQ(choose_route(supports, {0, 1}, roster).obstacle, "on rank 1 on a, why");
  EXPECT_TRUE(choose_route(supports, {0, 1}, roster).lasting);
  supports[1].missing = RankSupport::MissingPart::kMemory;
  EXPECT_THAT(choose_route(supports, {0, 1}, roster).obstacle, testing::HasSubstr("no room"));
  EXPECT_FALSE(choose_route(supports, {0, 1}, roster).lasting);
}

TEST(Route, OneRankThatAsksForHostMemoryDecides) {
  RankSupport host{.preference = Preference::kHost};
  RankSupport vendor = support('1');
  vendor.preference = Preference::kVendor;
  EXPECT_EQ(obstacle({vendor, support('2'), host}), "HVDRUN_GPU_COLLECTIVES is 'host'");
}

}  // namespace
}  // namespace hvdrun::gpu
