#include "runtime/agreement/process_set_ids.h"

#include <gtest/gtest.h>

namespace hvdrun::runtime {
namespace {

TEST(ProcessSetIds, ANewSetGetsTheLowestFreeId) {
  ProcessSetIds ids;
  for (int rank = 0; rank < 5; ++rank) EXPECT_EQ(ids.add({rank}), rank);
  for (const int rank : {4, 1, 3}) ids.remove({rank}, rank);
  EXPECT_EQ(ids.find({1}), std::nullopt);
  for (const int expected : {1, 3, 4, 5}) {
    EXPECT_EQ(ids.add({0, expected}), expected);
    EXPECT_EQ(ids.find({0, expected}), expected);
  }
  EXPECT_EQ(ids.find({2}), 2);
}

TEST(ProcessSetIds, OfEqualSetsTheOneThatRemainsIsFound) {
  ProcessSetIds ids;
  ids.add({0, 1});
  ids.add({1});
  ids.add({1});
  EXPECT_EQ(ids.find({1}), 1);
  ids.remove({1}, 1);
  EXPECT_EQ(ids.find({1}), 2);
}

}  // namespace
}  // namespace hvdrun::runtime
