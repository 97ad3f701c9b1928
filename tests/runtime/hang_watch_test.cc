#include "runtime/diagnosis/hang_watch.h"

#include <gmock/gmock.h>

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

auto blames(Failure::Kind kind, const Members& culprits) {
  return testing::Optional(
      AllOf(testing::Field(&Failure::kind, kind), testing::Field(&Failure::culprits, culprits)));
}

class HangWatchTest : public testing::Test, public CoordinatorOutput {
 protected:
  static constexpr int kRanks = 1000;

  explicit HangWatchTest(const Settings& settings = {.stall_warning = std::nullopt})
      : watch_(roster_, matcher_, settings, *this) {
    for (int rank = 0; rank < kRanks; ++rank) {
      const OperationNote op{
          .number = 7, .kind = HVDRUN_ALLREDUCE, .name = rank == 617 ? "b" : "a"};
      matcher_.submit(rank, {.id = 1, .name = op.name}, rank == 617 ? now_ + 1ms : now_);
      reports_.emplace_back(Report{.events = 13,
                                   .blocked_in = op,
                                   .oldest_pending = op,
                                   .inspection = Inspection{"train.py:9"}});
    }
  }

  void send(int /*rank*/, const ToRank& message) override {
    round_ = std::get<Probe>(message).round;
  }
  void warn(const std::string& text) override { warnings_.push_back(text); }
  bool host_answers(int /*rank*/) override { return true; }

  /// Gives the reason for failing, if one of the heartbeats does.
  std::optional<std::string> beat(int count, const std::function<void()>& between = [] {}) {
    for (int i = 0; i < count; ++i) {
      watch_.on_overdue();
      cause_ = watch_.tick(now_ += 1s);
      if (cause_) return cause_->text;
      for (int rank = 0; rank < kRanks; ++rank) {
        if (!reports_[rank]) continue;
        reports_[rank]->round = round_;
        watch_.on_report(rank, *reports_[rank], now_);
      }
      between();
    }
    return std::nullopt;
  }

  static Roster eight_to_a_host() {
    Roster roster;
    for (int rank = 0; rank < kRanks; ++rank) {
      if (rank % 8 == 0) roster.host_names.push_back("n" + std::to_string(rank / 8));
      roster.host_of.push_back(rank / 8);
    }
    return roster;
  }

  Roster roster_ = eight_to_a_host();
  Matcher matcher_{roster_, {}, 0, *this};
  HangWatch watch_;
  TimePoint now_;
  uint64_t round_ = 0;
  std::vector<std::optional<Report>> reports_;
  std::vector<std::string> warnings_;
  std::optional<Failure> cause_;
};

TEST_F(HangWatchTest, TwoEqualSnapshotsMakeAShortReportAndAMinuteMoreFailsTheJob) {
  beat(1);
  EXPECT_THAT(warnings_, IsEmpty());
  beat(1);
  ASSERT_THAT(warnings_, ElementsAre(StartsWith("deadlock")));
  EXPECT_THAT(warnings_[0], HasSubstr("ranks 0-616, 618-999 on n0, n1, n2, n3 and 121 more wait in "
                                      "allreduce 'a', at train.py:9"));
  EXPECT_THAT(warnings_[0], HasSubstr("rank 617 on n77 never submitted it"));
  EXPECT_LT(warnings_[0].size(), 600);
  EXPECT_EQ(beat(59), std::nullopt);
  EXPECT_THAT(beat(1), testing::Optional(StartsWith("deadlock")));
  EXPECT_THAT(cause_, blames(Failure::Kind::kUnknown, {}));
  EXPECT_EQ(warnings_.size(), 1);
}

TEST_F(HangWatchTest, RanksWithNamesOfTheirOwnStillMakeAShortReport) {
  for (int rank = 0; rank < kRanks; ++rank) reports_[rank]->blocked_in->name = std::to_string(rank);
  beat(2);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("and 992 more groups")));
}

TEST_F(HangWatchTest, AMissingReportDecidesNothing) {
  reports_[5].reset();
  EXPECT_EQ(beat(70), std::nullopt);
  EXPECT_THAT(warnings_, ElementsAre(StartsWith("rank 5 on n0 is stopped")));
}

TEST_F(HangWatchTest, ATransferUnderWayIsNoDeadlock) {
  reports_[5]->busy = true;
  beat(5);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(HangWatchTest, WorkOnAGpuIsNoDeadlock) {
  reports_[5]->transfer.awaited = {6};
  beat(5);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(HangWatchTest, SnapshotsThatDifferAreNoDeadlock) {
  beat(5, [&] { ++reports_[5]->events; });
  beat(5, [&] { watch_.on_submit(); });
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(HangWatchTest, ARankWhoseThreadsAreUnknownKeepsTheJobAlive) {
  reports_[5]->inspection.reset();
  EXPECT_EQ(beat(70), std::nullopt);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("a thread of rank 5 on n0 still might")));
}

class StallLimitTest : public HangWatchTest {
 protected:
  StallLimitTest() : HangWatchTest({.stall_warning = std::nullopt, .stall_shutdown = 1s}) {}
};

TEST_F(StallLimitTest, TheFailureWaitsToNameARankThatDoesNotAnswer) {
  reports_[5].reset();
  EXPECT_THAT(beat(kSilentHeartbeats + 1),
              testing::Optional(AllOf(StartsWith("operations have stalled"),
                                      HasSubstr("rank 5 on n0 is stopped"))));
  EXPECT_THAT(cause_, blames(Failure::Kind::kStalled, {5}));
}

TEST_F(StallLimitTest, OneWholeSetOfAnswersIsEnough) {
  reports_[617]->blocked_in.reset();
  EXPECT_THAT(beat(2), testing::Optional(HasSubstr("rank 617 on n77 is busy elsewhere")));
  EXPECT_THAT(cause_, blames(Failure::Kind::kStalled, {617}));
}

TEST_F(StallLimitTest, AMissingRankInALongTransferIsShownInIt) {
  reports_[617]->busy = true;
  EXPECT_THAT(beat(2), testing::Optional(HasSubstr("rank 617 on n77 waits in allreduce 'b'")));
  EXPECT_THAT(cause_, blames(Failure::Kind::kStalled, {617}));
}

TEST_F(StallLimitTest, RanksThatAllWaitForEachOtherBlameNobody) {
  EXPECT_THAT(beat(2), testing::Optional(StartsWith("operations have stalled")));
  EXPECT_THAT(cause_, blames(Failure::Kind::kUnknown, {}));
}

TEST_F(StallLimitTest, ARankThatAlwaysAnswersLateDoesNotPutItOffForEver) {
  reports_[5].reset();
  const auto late = [&] { watch_.on_report(5, {.round = round_ - 1}, now_); };
  EXPECT_THAT(beat(kSilentHeartbeats + 1, late), testing::Optional(Not(HasSubstr("stopped"))));
}

}  // namespace
}  // namespace hvdrun::runtime
