#include "launcher/stall/mismatch_check.h"

#include <gtest/gtest.h>

#include "simulated_job.h"

namespace hvdrun::launcher::stall {
namespace {

using protocol::GroupCalls;

/// Finished calls, numbered from 1.
GroupCalls report_of(std::vector<Collective> calls) {
  GroupCalls report{.world = "29500.1 gloo", .name = "0", .is_unbroken = true, .first = 1};
  for (Collective& each : calls) {
    each.finished = true;
    report.order.push_back(static_cast<int32_t>(report.order.size()));
  }
  report.calls = std::move(calls);
  return report;
}

GroupCalls broadcasts(const std::vector<int64_t>& sizes) {
  std::vector<Collective> calls;
  calls.reserve(sizes.size());
  for (const int64_t size : sizes) calls.push_back(call("broadcast", {size}));
  return report_of(std::move(calls));
}

bool differ(const GroupCalls& a, const GroupCalls& b) {
  MismatchCheck check;
  check.add(0, a);
  check.add(1, b);
  return check.has_found();
}

TEST(MismatchCheck, TheOddRankComesFirstAndLaterReportsAreAdded) {
  MismatchCheck check;
  for (const int rank : {3, 2, 0, 1}) check.add(rank, broadcasts({1, rank == 2 ? 9 : 5, 1}));
  EXPECT_EQ(check.report(Job(4, {}, 4).inspect(Inspector::Depth::kQuick)),
            "the ranks differed at collective 2, so the job's results are wrong:\n"
            "    rank 2 on node1 called broadcast (Float [9])\n"
            "    ranks 0-1, 3 on node1 called broadcast (Float [5])");
}

TEST(MismatchCheck, BytesMayStandForAnotherTypeOnlyInACopyOfTheSameLength) {
  const auto against_floats = [](const char* operation, int64_t count, const char* type) {
    return differ(report_of({call(operation, {2})}), report_of({call(operation, {count}, type)}));
  };
  EXPECT_FALSE(against_floats("broadcast", 8, "Byte"));
  EXPECT_TRUE(against_floats("broadcast", 2, "Byte"));
  EXPECT_TRUE(against_floats("broadcast", 2, "Int"));
  EXPECT_TRUE(against_floats("all_reduce", 8, "Byte"));
}

TEST(MismatchCheck, AnotherOperationPutsTheNumbersInDoubt) {
  EXPECT_FALSE(differ(report_of({call("broadcast", {1}), call("all_reduce")}),
                      report_of({call("broadcast", {2}), call("broadcast", {1})})));
}

TEST(MismatchCheck, AfterUnseenCallsSizesInAnotherOrderProveNothingUntilTheCountsAgree) {
  GroupCalls a = broadcasts({1, 2, 1, 2});
  GroupCalls b = broadcasts({2, 1, 2, 1});
  EXPECT_TRUE(differ(a, b));
  a.is_unbroken = false;
  EXPECT_FALSE(differ(a, b));
  EXPECT_TRUE(differ(a, broadcasts({1, 2, 3, 2})));
  a.has_ended = b.has_ended = true;
  EXPECT_TRUE(differ(a, b));
  b.order.push_back(0);
  EXPECT_FALSE(differ(a, b));
}

TEST(MismatchCheck, AnIndexOutOfRangeIsRefused) {
  GroupCalls report = broadcasts({1});
  report.order.push_back(1);
  EXPECT_THROW(MismatchCheck().add(0, report), wire::Malformed);
}

}  // namespace
}  // namespace hvdrun::launcher::stall
