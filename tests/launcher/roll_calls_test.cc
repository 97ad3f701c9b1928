#include "launcher/job/roll_calls.h"

#include <gmock/gmock.h>

#include "contract/roll_call.h"

namespace hvdrun::launcher {
namespace {

contract::RollCall call(RollCalls& calls, const std::string& key) {
  return wire::decode<contract::RollCall>(calls.answer({.key = key}, {}).body);
}

TEST(RollCalls, ListsTheRanksOfOneMeetingInOrder) {
  rendezvous::Store store;
  for (const char* key : {"10", "2", "invitation"}) store.preset("m", key, "");
  store.preset("m_1", "3", "");
  RollCalls calls(store);
  EXPECT_THAT(call(calls, "m/0").present, testing::ElementsAre(2, 10));
  EXPECT_EQ(calls.answer({.key = "m"}, {}).status, rendezvous::Status::kBadRequest);
}

TEST(RollCalls, EachWarningOfAMeetingGoesToOneRank) {
  const rendezvous::Store store;
  RollCalls calls(store);
  EXPECT_FALSE(call(calls, "m/0").gives_warning);
  EXPECT_TRUE(call(calls, "m/1").gives_warning);
  EXPECT_FALSE(call(calls, "m/1").gives_warning);
  EXPECT_TRUE(call(calls, "m/2").gives_warning);
  EXPECT_FALSE(call(calls, "m/1").gives_warning);
  EXPECT_TRUE(call(calls, "other/1").gives_warning);
}

}  // namespace
}  // namespace hvdrun::launcher
