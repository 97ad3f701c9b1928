#include <gmock/gmock.h>

#include "simulated_job.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using enum RankSession::State;

TEST(RankSession, InitFailsOnASessionThatHasAbortedSinceItsLastRound) {
  SimulatedJob job(2);
  for (const int rank : {0, 1}) job[rank].session.leave(Leaving::kByShutdown);
  job.settle();
  RankSession& session = job[1].session;
  session.receive(Abort{{.text = "lost rank 0"}});
  EXPECT_FALSE(session.begin({}, {}, std::make_shared<FailureReporter>(), {}));
  EXPECT_EQ(session.abort_cause().text, "lost rank 0");
  EXPECT_TRUE(session.left_cleanly());
}

TEST(RankSession, AnAbortCompletesWhatNeedsNoTransferAndFailsTheRest) {
  SimulatedJob job(2);
  job[1].stuck_on.emplace();
  std::vector<std::shared_ptr<Request>> requests;
  for (const auto kind : {HVDRUN_BARRIER, HVDRUN_ALLREDUCE, HVDRUN_BARRIER}) {
    job.submit(0, kind);
    requests.push_back(job.submit(1, kind));
  }
  job.settle();
  job[0].session.fail({.text = "no memory"});
  job.settle();
  EXPECT_EQ(requests[0]->status, HVDRUN_OK);
  EXPECT_EQ(requests[1]->error, "allreduce.noname.0: rank 0 on h0 failed: no memory");
  EXPECT_EQ(requests[2]->status, HVDRUN_ABORTED);
  EXPECT_FALSE(job[1].session.has_steps());
}

/// The call in which rank 1 waits while rank 0 is stopped.
class SilentCoordinator : public testing::TestWithParam<std::string> {};

TEST_P(SilentCoordinator, IsReportedAndEndsTheWaitAtTheStallLimit) {
  SimulatedJob job(2, {.stall_shutdown = 10s});
  const std::string& place = GetParam();
  if (place == "init" || place == "exit") job[1].session.leave(Leaving::kByShutdown);
  job.settle();
  job[0].stopped = true;
  if (place == "init") job.begin(1);
  if (place == "barrier") job.submit(1, HVDRUN_BARRIER);
  if (place == "shutdown") job[1].session.leave(Leaving::kByShutdown);
  if (place == "exit") job[1].session.exit(Exit::Kind::kAfterAllExit);
  job.pass(10);
  EXPECT_THAT(job.warnings, ElementsAre(testing::AllOf(HasSubstr("rank 0 on h0 is stopped"),
                                                       HasSubstr("h1 waits in " + place))));
  EXPECT_NE(job.state(1), kAborted);
  job.pass(1);
  EXPECT_EQ(job[1].session.abort_cause().kind, Failure::Kind::kStalled);
  EXPECT_THAT(job[1].session.abort_cause().culprits, ElementsAre(0));
}

INSTANTIATE_TEST_SUITE_P(Places, SilentCoordinator,
                         testing::Values("init", "barrier", "shutdown", "exit"));

TEST(RankSession, ACoordinatorThatAnswersIsNotAccusedHoweverLongTheWait) {
  SimulatedJob job(3, {.stall_warning = std::nullopt});
  job[1].session.leave(Leaving::kByShutdown);
  job.settle();
  job.begin(1);
  job.pass(500);
  EXPECT_THAT(job.warnings, IsEmpty());
  EXPECT_EQ(job.state(1), kStarting);
  EXPECT_EQ(job[1].awaited, "ranks 0, 2 on h0, h2");
}

}  // namespace
}  // namespace hvdrun::runtime
