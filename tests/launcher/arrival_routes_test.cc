#include "launcher/job/arrival_routes.h"

#include <gmock/gmock.h>

#include "contract/arrivals.h"

namespace hvdrun::launcher {
namespace {

rendezvous::Reply get(ArrivalRoutes& routes, const std::string& key) {
  return routes.handle(0, {.key = key}, {}).back().reply;
}

contract::ArrivalList list_arrivals(ArrivalRoutes& routes, const std::string& key) {
  return wire::decode<contract::ArrivalList>(get(routes, key).body);
}

TEST(ArrivalRoutes, ListsTheRanksOfOneMeetingInOrder) {
  rendezvous::Store store;
  for (const char* key : {"10", "2", "invitation"}) store.preset("m", key, "");
  store.preset("m_1", "3", "");
  ArrivalRoutes routes(store);
  EXPECT_THAT(list_arrivals(routes, "m:0").present, testing::ElementsAre(2, 10));
  EXPECT_EQ(get(routes, "m").status, rendezvous::Status::kBadRequest);
}

TEST(ArrivalRoutes, AnArrivalEndsTheWaitForItAndKeepsTheFirstToken) {
  rendezvous::Store store;
  ArrivalRoutes routes(store);
  ASSERT_TRUE(store.handle(7, {1, rendezvous::Method::kWait, "m", "3"}).empty());
  const auto answers = routes.handle(2, {.key = "m:3:first"}, {});
  ASSERT_EQ(answers.size(), 2);
  EXPECT_EQ(answers[0].front, 7);
  EXPECT_EQ(answers[1].front, 2);
  EXPECT_EQ(answers[1].reply.body, "first");
  EXPECT_EQ(get(routes, "m:3:second").body, "first");
  EXPECT_THAT(list_arrivals(routes, "m:0").present, testing::ElementsAre(3));
}

TEST(ArrivalRoutes, EachWarningOfAMeetingGoesToOneRank) {
  rendezvous::Store store;
  ArrivalRoutes routes(store);
  EXPECT_FALSE(list_arrivals(routes, "m:0").gives_warning);
  EXPECT_TRUE(list_arrivals(routes, "m:1").gives_warning);
  EXPECT_FALSE(list_arrivals(routes, "m:1").gives_warning);
  EXPECT_TRUE(list_arrivals(routes, "m:2").gives_warning);
  EXPECT_FALSE(list_arrivals(routes, "m:1").gives_warning);
  EXPECT_TRUE(list_arrivals(routes, "other:1").gives_warning);
}

}  // namespace
}  // namespace hvdrun::launcher
