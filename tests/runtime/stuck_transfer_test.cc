#include <gmock/gmock.h>

#include "simulated_job.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Three ranks in an agreed allreduce, in which rank 0 waits for rank 1, and rank 1 for rank 2.
class StuckTransfer : public testing::Test {
 protected:
  StuckTransfer() {
    job_[0].stuck_on = TransferState{.awaited = {1}};
    job_[1].stuck_on = TransferState{.awaited = {2}};
    job_[2].stuck_on.emplace();
    for (int rank = 0; rank < 3; ++rank) job_.submit(rank, HVDRUN_ALLREDUCE);
    job_.settle();
  }

  const Failure& cause_when_rank_2(const TransferState& reports) {
    job_[2].stuck_on = reports;
    job_.pass(20);
    EXPECT_THAT(job_.warnings,
                ElementsAre(HasSubstr("a transfer has moved no data for over 10 s")));
    EXPECT_EQ(job_.state(0), RankSession::State::kRunning);
    job_.pass(3);
    return job_[0].session.abort_cause();
  }

  SimulatedJob job_{3, {.stall_warning = 10s, .stall_shutdown = 20s}};
};

TEST_F(StuckTransfer, TheRankAtTheEndOfTheChainIsNamed) {
  const Failure& cause = cause_when_rank_2({});
  EXPECT_EQ(cause.kind, Failure::Kind::kStalled);
  EXPECT_THAT(cause.culprits, ElementsAre(2));
  EXPECT_THAT(cause.text, HasSubstr("rank 1 on h1 waits for rank 2 on h2, in allreduce"));
}

TEST_F(StuckTransfer, ASilentLinkIsNamedByBothEnds) {
  const Failure& cause = cause_when_rank_2({.awaited = {0}, .unanswered = {1}});
  EXPECT_EQ(cause.kind, Failure::Kind::kUnreachable);
  EXPECT_EQ(cause.witness, 2);
  EXPECT_THAT(cause.culprits, ElementsAre(1));
}

TEST_F(StuckTransfer, RanksThatWaitForEachOtherAreListedAndNoneIsBlamed) {
  const Failure& cause = cause_when_rank_2({.awaited = {1}});
  EXPECT_THAT(cause.culprits, IsEmpty());
  EXPECT_THAT(cause.text, HasSubstr("rank 2 on h2 waits for rank 1 on h1"));
}

TEST_F(StuckTransfer, WaitingBehindATransferThatMovesIsNoStall) {
  for (uint64_t bytes = 1; bytes < 100; ++bytes) {
    job_[2].stuck_on = TransferState{.awaited = {1}, .progress = bytes};
    job_.pass(1);
  }
  EXPECT_THAT(job_.warnings, IsEmpty());
  EXPECT_EQ(job_.state(0), RankSession::State::kRunning);
}

TEST_F(StuckTransfer, AStoppedRankIsNamedAsSuch) {
  job_[2].stopped = true;
  job_.pass(25);
  EXPECT_THAT(job_.warnings, ElementsAre(HasSubstr("rank 2 on h2 is stopped")));
  EXPECT_THAT(job_[0].session.abort_cause().culprits, ElementsAre(2));
}

TEST_F(StuckTransfer, TheStatusNamesThePeer) {
  job_.pass(3);
  EXPECT_THAT(job_[1].hangs.status({}).waiting_in, HasSubstr("a transfer, for rank 2 on h2"));
}

}  // namespace
}  // namespace hvdrun::runtime
