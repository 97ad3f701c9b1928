#include <gmock/gmock.h>

#include "simulated_job.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using enum RankSession::State;

/// Ranks run random parts of one program, and each leaves somewhere in it. Messages take any time.
void run_program_with_departures(unsigned seed) {
  constexpr int kRanks = 4;
  const std::vector<Members> sets{{0, 1, 2, 3}, {1, 2}, {0, 3}, {1, 2, 3}, {2}};
  SimulatedJob job(kRanks, {}, {sets.begin() + 1, sets.end()});
  job.random.seed(seed);
  struct Operation {
    int32_t set;
    Members members;
    bool is_pair;
    std::map<int, std::shared_ptr<Request>> requests;
  };
  std::vector<Operation> program(30);
  for (Operation& op : program) {
    op.set = static_cast<int32_t>(job.random() % sets.size());
    op.is_pair = op.set == 0 && job.random() % 2 == 0;
    const auto sender = static_cast<int>(job.random() % kRanks);
    op.members = op.is_pair ? Members{sender, (sender + 1) % kRanks} : sets[op.set];
  }
  std::vector<size_t> next(kRanks);
  std::vector<size_t> end(kRanks);
  for (size_t& place : end) place = job.random() % (program.size() + 1);

  const auto take_turn = [&](int rank) {
    RankSession& session = job[rank].session;
    if (session.state() != kRunning) return;
    if (next[rank] == end[rank]) {
      if (session.request_table().pending().empty()) session.leave(Leaving::kAtExit);
      return;
    }
    Operation& op = program[next[rank]++];
    if (std::ranges::count(op.members, rank) == 0) return;
    const bool sends = rank == op.members[0];
    op.requests[rank] = op.is_pair ? job.submit(rank, sends ? HVDRUN_SEND : HVDRUN_RECV, 0,
                                                op.members[sends ? 1 : 0])
                                   : job.submit(rank, HVDRUN_ALLREDUCE, op.set);
  };
  for (int turn = 0; turn < 3000; ++turn) {
    job.random() % 2 == 0 ? take_turn(static_cast<int>(job.random() % kRanks))
                          : static_cast<void>(job.advance());
  }
  job.settle();

  for (int rank = 0; rank < kRanks; ++rank) ASSERT_TRUE(job[rank].session.left_cleanly()) << rank;
  for (const Operation& op : program) {
    const bool all_came = op.requests.size() == op.members.size();
    for (const auto& [rank, request] : op.requests) {
      ASSERT_EQ(request->status, all_came ? HVDRUN_OK : HVDRUN_ABORTED) << request->error;
    }
  }
}

TEST(Departures, AnOperationFailsExactlyIfOneOfItsRanksLeftWithoutIt) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(run_program_with_departures(seed));
  }
}

TEST(Departures, ARankIsReleasedOnlyWhenItsPeerHasReadItsData) {
  SimulatedJob job(2);
  job[0].stuck_on.emplace();
  for (const int rank : {0, 1}) job.submit(rank, HVDRUN_ALLREDUCE);
  job.settle();
  job[1].session.leave(Leaving::kAtExit);
  job.pass(3);
  EXPECT_EQ(job.state(1), kLeaving);
  EXPECT_EQ(job[1].awaited, "rank 0 on h0");
  job[0].stuck_on.reset();
  job.settle();
  EXPECT_TRUE(job[1].session.left_cleanly());
  job.end_process(1);
  job.settle();
  EXPECT_EQ(job.state(0), kRunning);
}

TEST(Departures, AProcessThatEndsWithoutLeavingOrWithAFailureEndsTheJob) {
  for (const bool leaves : {false, true}) {
    SimulatedJob job(3);
    if (leaves) job[2].session.leave(Leaving::kAtExit);
    job.settle();
    leaves ? job[2].session.exit(Exit::Kind::kFailed) : job.end_process(2);
    job.settle();
    EXPECT_THAT(job[1].session.abort_cause().culprits, ElementsAre(2)) << leaves;
  }
}

TEST(Departures, AJoinFailsAndItsRankNoLongerStandsIn) {
  SimulatedJob job(4, {}, {{1, 2, 3}});
  const auto join = job.submit(1, HVDRUN_JOIN);
  const auto early = job.submit(2, HVDRUN_ALLREDUCE, 1);
  job.settle();
  job[0].session.leave(Leaving::kByShutdown);
  job.settle();
  EXPECT_THAT(join->error, HasSubstr("lost rank 0 on h0"));
  job.submit(3, HVDRUN_ALLREDUCE, 1);
  job.settle();
  EXPECT_EQ(early->status, HVDRUN_PENDING);
  job.submit(1, HVDRUN_ALLREDUCE, 1);
  job.settle();
  EXPECT_EQ(early->status, HVDRUN_OK);
}

TEST(Departures, AnElasticResetTakesAllRanksWithIt) {
  SimulatedJob job(3, {.elastic = true});
  job[1].session.leave(Leaving::kToReset);
  job.settle();
  for (int rank = 0; rank < 3; ++rank) EXPECT_TRUE(job[rank].session.left_cleanly());
  EXPECT_THAT(job[2].session.cause().culprits, ElementsAre(1));
}

TEST(Departures, AStoppedRankKeepsAnUnrelatedOneForHalfAMinuteAndTheJobGoesOn) {
  SimulatedJob job(3);
  job[2].stopped = true;
  job[1].session.leave(Leaving::kAtExit);
  job.pass(29);
  EXPECT_THAT(job.warnings, ElementsAre(HasSubstr("rank 2 on h2 is stopped")));
  EXPECT_EQ(job.state(1), kLeaving);
  job.pass(1);
  EXPECT_TRUE(job[1].session.left_cleanly());
  EXPECT_EQ(job.state(0), kRunning);
}

TEST(Departures, AShutdownThatDoesNotEndNamesTheSilentRankAndNotItsPeerInATransfer) {
  SimulatedJob job(3);
  job[1].stuck_on = TransferState{.awaited = {2}};
  for (int rank = 0; rank < 3; ++rank) job.submit(rank, HVDRUN_ALLREDUCE);
  job.settle();
  job[2].stopped = true;
  job[1].session.leave(Leaving::kByShutdown);
  job.pass(30);
  EXPECT_EQ(job[1].session.abort_cause().kind, Failure::Kind::kStalled);
  EXPECT_THAT(job[1].session.abort_cause().culprits, ElementsAre(2));
}

TEST(Departures, InitFailsOnceTheRoundIsOverIfARankHasExited) {
  SimulatedJob job(3);
  for (const int rank : {1, 2}) job[rank].session.leave(Leaving::kByShutdown);
  job.settle();
  job.begin(1);
  job.end_process(2);
  job.settle();
  EXPECT_EQ(job.state(0), kRunning);
  job[0].session.leave(Leaving::kByShutdown);
  job.settle();
  EXPECT_EQ(job[1].session.cause().text, "lost rank 2");
}

TEST(Departures, ARankThatIsLateForASecondInitIsReportedAndEndsTheJobAtTheLimit) {
  for (const bool elastic : {false, true}) {
    SimulatedJob job(3, {.stall_warning = 3s, .stall_shutdown = 5s, .elastic = elastic});
    for (int rank = 0; rank < 3; ++rank) job[rank].session.leave(Leaving::kByShutdown);
    job.settle();
    for (const int rank : {0, 1}) job.begin(rank);
    job.pass(4);
    EXPECT_THAT(job.warnings,
                ElementsAre("ranks 0-1 on h0, h1 have waited in init for 3 s, for rank 2 on h2"));
    job.pass(3);
    EXPECT_THAT(job[1].session.cause().culprits, ElementsAre(2));
  }
}

TEST(Departures, TheWaitAtExitIsAStallOnlyWhileTheOthersSubmitNothing) {
  SimulatedJob job(3, {.stall_warning = 3s, .stall_shutdown = 5s}, {{1, 2}});
  job[0].session.leave(Leaving::kAtExit);
  job.settle();
  job[0].session.exit(Exit::Kind::kAfterAllLeave);
  for (int step = 0; step < 20; ++step) {
    for (const int rank : {1, 2}) job.submit(rank, HVDRUN_BARRIER, 1);
    job.pass(2);
  }
  EXPECT_THAT(job.warnings, IsEmpty());
  job[1].session.leave(Leaving::kAtExit);
  job.pass(3);
  EXPECT_THAT(job.warnings,
              ElementsAre("rank 0 on h0 has waited at exit for 3 s, for rank 2 on h2"));
  EXPECT_EQ(job[0].session.abort_cause().kind, Failure::Kind::kStalled);
  EXPECT_THAT(job[0].session.abort_cause().culprits, ElementsAre(2));
}

TEST(Departures, RanksWithWorkInCommonAreNotCutShortHoweverLongTheirSteps) {
  for (const bool has_set : {true, false}) {
    SimulatedJob job(3, {.stall_warning = 3s, .stall_shutdown = 5s},
                     has_set ? std::vector<Members>{{1, 2}} : std::vector<Members>());
    job[0].session.leave(Leaving::kAtExit);
    job.settle();
    job[0].session.exit(Exit::Kind::kAfterAllLeave);
    job.pass(1);
    if (!has_set) {
      job.submit(1, HVDRUN_SEND, 0, 2);
      job.submit(2, HVDRUN_RECV, 0, 1);
    }
    job.pass(100);
    EXPECT_EQ(job.state(1), kRunning) << has_set;
  }
}

TEST(Departures, UnderMpiTheWaitAtExitLastsUntilAllExit) {
  SimulatedJob job(2);
  for (const int rank : {0, 1}) job[rank].session.leave(Leaving::kByShutdown);
  job.settle();
  job[1].session.exit(Exit::Kind::kAfterAllExit);
  job.pass(2);
  EXPECT_EQ(job.state(1), kExiting);
  EXPECT_EQ(job[1].awaited, "rank 0 on h0");
  job[0].session.exit(Exit::Kind::kAfterAllExit);
  job.settle();
  for (const int rank : {0, 1}) EXPECT_EQ(job.state(rank), kIdle);
}

}  // namespace
}  // namespace hvdrun::runtime
