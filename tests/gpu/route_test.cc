#include "runtime/gpu/route.h"

#include <gmock/gmock.h>

#include <cstring>

namespace hvdrun::gpu {
namespace {

Offer offer(char bus, int version = 22707) {
  return {.kind = HVDRUN_CUDA, .version = version, .pci_address = {bus}};
}

std::string obstacle(const std::vector<Offer>& offers) {
  const runtime::Roster roster{{"a", "b"}, {0, 0, 0, 1}};
  return choose_route(offers, {1, 2, 3}, roster).obstacle;
}

TEST(Route, OneAddressOnTwoHostsIsTwoGpus) {
  EXPECT_EQ(obstacle({offer('1'), offer('2'), offer('1')}), "");
  EXPECT_THAT(obstacle({offer('1'), offer('1'), offer('1')}), testing::EndsWith("share the GPU 1"));
}

TEST(Route, UnlikeVersionsDoNotMeet) {
  EXPECT_EQ(obstacle({offer('1'), offer('2'), offer('1', 22105)}),
            "rank 1 on a has NCCL 2.27.7 and rank 3 on b has 2.21.5");
}

TEST(Route, ARankWithoutKernelsDecidesForGoodButOneShortOfMemoryOnlyForNow) {
  const runtime::Roster roster{{"a"}, {0, 0}};
  std::vector<Offer> offers = {offer('1'), offer('2')};
  std::strcpy(offers[1].trouble, "why");
  offers[1].lacks = Offer::Lacks::kKernels;
  EXPECT_EQ(choose_route(offers, {0, 1}, roster).obstacle, "on rank 1 on a, why");
  EXPECT_TRUE(choose_route(offers, {0, 1}, roster).lasting);
  offers[1].lacks = Offer::Lacks::kMemory;
  EXPECT_THAT(choose_route(offers, {0, 1}, roster).obstacle, testing::HasSubstr("no room"));
  EXPECT_FALSE(choose_route(offers, {0, 1}, roster).lasting);
}

TEST(Route, OneRankThatAsksForHostMemoryDecides) {
  Offer host{.preference = Preference::kHost};
  Offer vendor = offer('1');
  vendor.preference = Preference::kVendor;
  EXPECT_EQ(obstacle({vendor, offer('2'), host}), "HVDRUN_GPU_COLLECTIVES is 'host'");
}

}  // namespace
}  // namespace hvdrun::gpu
