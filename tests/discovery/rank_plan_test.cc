#include "discovery/plan/rank_plan.h"

#include <gmock/gmock.h>

#include "host_text.h"

namespace hvdrun::discovery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<HostSlots> kHosts = {{"a", 1}, {"b", 3}, {"c", 2}};

// Placement{host, rank, size, local_rank, local_size, cross_rank, cross_size}
TEST(RankPlan, FillsEverySlotAsHorovodDoes) {
  EXPECT_THAT(plan_ranks(kHosts, std::nullopt, "-H"),
              ElementsAre(Placement{0, 0, 6, 0, 1, 0, 3}, Placement{1, 1, 6, 0, 3, 1, 3},
                          Placement{1, 2, 6, 1, 3, 0, 2}, Placement{1, 3, 6, 2, 3, 0, 1},
                          Placement{2, 4, 6, 0, 2, 2, 3}, Placement{2, 5, 6, 1, 2, 1, 2}));
}

TEST(RankPlan, StopsAtExactlyTheNumberAskedFor) {
  EXPECT_THAT(plan_ranks(kHosts, 3, "-H"),
              ElementsAre(Placement{0, 0, 3, 0, 1, 0, 2}, Placement{1, 1, 3, 0, 2, 1, 2},
                          Placement{1, 2, 3, 1, 2, 0, 1}));
}

TEST(RankPlan, SkipsAHostWithoutSlots) {
  EXPECT_THAT(plan_ranks({{"a", 0}, {"b", 1}}, 1, "-H"),
              ElementsAre(Placement{1, 0, 1, 0, 1, 0, 1}));
}

TEST(RankPlan, TooFewSlotsAreListed) {
  EXPECT_THAT(refusal([] { plan_ranks(kHosts, 7, "hosts.txt"); }),
              AllOf(HasSubstr("hosts.txt has 6 slots (a: 1, b: 3, c: 2)"), HasSubstr("-np 6")));
  EXPECT_THAT(refusal([] { plan_ranks({{"a", 0}}, std::nullopt, "-H"); }), HasSubstr("no slots"));
  const std::vector<HostSlots> huge(kMaxHosts, {"a", kMaxSlots});
  EXPECT_THAT(refusal([&] { plan_ranks(huge, std::nullopt, "-H"); }), HasSubstr("over the limit"));
}

}  // namespace
}  // namespace hvdrun::discovery
