#include "rendezvous_server/store.h"

#include <gtest/gtest.h>

#include "base/format.h"

namespace hvdrun::rendezvous {
namespace {

using enum Method;

/// "front/id status body;" for each.
std::string text_of(const Store::Answers& answers) {
  std::string text;
  for (const auto& [front, reply] : answers) {
    text += sformat("{}/{} {} {};", front, reply.id, static_cast<int>(reply.status), reply.body);
  }
  return text;
}

class StoreTest : public testing::Test {
 protected:
  std::string ask(int front, uint64_t id, Method method, const char* key, const char* value = "") {
    const Request request{id, method, "scope", key, value};
    return text_of(store.handle(front, wire::decode<Request>(wire::encode(request))));
  }

  Store store;
};

TEST_F(StoreTest, PutOverwritesAndDeleteDropsOneKey) {
  EXPECT_EQ(ask(0, 1, kGet, "a"), "0/1 404 ;");
  ask(0, 2, kPut, "a", "old");
  ask(0, 3, kPut, "b", "kept");
  EXPECT_EQ(ask(0, 4, kPut, "a", "new"), "0/4 200 ;");
  EXPECT_EQ(ask(1, 1, kGet, "a"), "1/1 200 new;");
  EXPECT_EQ(ask(1, 2, kDelete, "a") + ask(1, 3, kDelete, "a"), "1/2 200 ;1/3 200 ;");
  EXPECT_EQ(ask(1, 4, kGet, "a") + ask(1, 5, kGet, "b"), "1/4 404 ;1/5 200 kept;");
  EXPECT_EQ(store.find("other", "b"), nullptr);
}

TEST_F(StoreTest, APutAnswersTheWaitsForItsKeyOnly) {
  EXPECT_EQ(ask(0, 1, kWait, "a") + ask(1, 1, kWait, "a") + ask(1, 2, kWait, "b"), "");
  EXPECT_EQ(ask(2, 1, kPut, "a", "x"), "0/1 200 x;1/1 200 x;2/1 200 ;");
  EXPECT_EQ(store.parked(), 1);
}

TEST_F(StoreTest, CancelledWaitsAndThoseOfALostFrontAreForgotten) {
  for (int front = 0; front < 3; ++front) ask(front, 1, kWait, "a");
  EXPECT_EQ(ask(0, 1, kCancel, ""), "");
  store.drop_front(1);
  EXPECT_EQ(ask(3, 1, kPut, "a", "x"), "2/1 200 x;3/1 200 ;");
  EXPECT_EQ(store.parked(), 0);
}

TEST_F(StoreTest, AfterAnExitOnlyWaitsForAbsentKeysFailAndWithTheFirstReason) {
  store.preset("scope", "there", "x");
  ask(0, 1, kWait, "a");
  EXPECT_EQ(text_of(store.end_waits(1, "first")), "0/1 410 first;");
  EXPECT_EQ(text_of(store.end_waits(2, "second")), "");
  EXPECT_EQ(ask(0, 2, kWait, "a"), "0/2 410 first;");
  EXPECT_EQ(ask(0, 3, kWait, "there") + ask(0, 4, kGet, "a"), "0/3 200 x;0/4 404 ;");
}

TEST_F(StoreTest, AWaitThatNamesItsWriterEndsWithThatRankAlone) {
  ask(0, 1, kWait, "a", "2");
  ask(0, 2, kWait, "a", kLauncher);
  EXPECT_EQ(text_of(store.end_waits(1, "first")), "");
  EXPECT_EQ(text_of(store.end_waits(2, "second")), "0/1 410 second;");
  EXPECT_EQ(ask(0, 3, kWait, "a", "1") + ask(0, 4, kWait, "a", "3"), "0/3 410 first;");
  EXPECT_EQ(ask(1, 1, kPut, "a", "x"), "0/2 200 x;0/4 200 x;1/1 200 ;");
  EXPECT_EQ(text_of(store.end_waits(3, "third")), "");
}

}  // namespace
}  // namespace hvdrun::rendezvous
