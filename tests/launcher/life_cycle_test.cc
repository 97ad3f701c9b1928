#include "launcher/job/life_cycle.h"

#include <gtest/gtest.h>

#include <csignal>

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using Actions = LifeCycle::Actions;
using Kind = Incident::Kind;

const Actions kTerminate{LifeCycle::StopHosts{SIGTERM}};
const Actions kNothing;
constexpr auto rank = ProcessId::rank;

/// Ranks 0 and 1 on host 0, ranks 2 and 3 on host 1.
class LifeCycleTest : public testing::Test {
 protected:
  Actions exits(int id, int code, const std::string& last_words = "") {
    return life.exited({.id = rank(id), .code = code, .stderr_tail = last_words}, now);
  }
  Actions is_terminated(int id) {
    return life.exited({.id = rank(id), .signal = SIGTERM, .stopped = true}, now);
  }
  Actions deadline_passes() { return life.tick(now = life.deadline().value()); }

  LifeCycle life{{{rank(0), 0}, {rank(1), 0}, {rank(2), 1}, {rank(3), 1}}, 5s};
  TimePoint now;
};

TEST_F(LifeCycleTest, SuccessStopsTheHostsOnlyAfterTheLastRank) {
  for (const int rank : {2, 0, 1}) EXPECT_EQ(exits(rank, 0), kNothing);
  EXPECT_EQ(exits(3, 0), kTerminate);
  life.host_ended(0);
  EXPECT_FALSE(life.done());
  life.host_ended(1);
  EXPECT_TRUE(life.done());
  EXPECT_EQ(life.cause(), nullptr);
}

TEST_F(LifeCycleTest, TheFirstFailureStopsTheJobAndStaysTheCause) {
  EXPECT_EQ(exits(2, 7), kTerminate);
  EXPECT_EQ(exits(0, 9), kNothing);
  EXPECT_EQ(is_terminated(1), kNothing);
  EXPECT_EQ(life.cause()->exit.code, 7);
  EXPECT_EQ(life.incidents().size(), 2);
}

TEST_F(LifeCycleTest, BlameIsFollowedAlongAChain) {
  EXPECT_EQ(exits(0, 1, "Error: lost rank 1 on a"), kNothing);
  EXPECT_EQ(exits(1, 1, "Error: lost rank 3 on b"), kNothing);
  EXPECT_EQ(exits(3, 4, "ValueError"), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(3));
}

TEST_F(LifeCycleTest, RanksThatBlameEachOtherStillEndTheJob) {
  EXPECT_EQ(exits(0, 1, "lost rank 2 on b"), kNothing);
  EXPECT_EQ(exits(2, 1, "lost rank 0 on a"), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(0));
}

TEST_F(LifeCycleTest, ABlamedRankThatSucceededIsNoCause) {
  EXPECT_EQ(exits(2, 0), kNothing);
  EXPECT_EQ(exits(0, 1, "lost rank 2 on b"), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(0));
}

TEST_F(LifeCycleTest, BlameOnARankOutsideTheJobIsNotWaitedFor) {
  EXPECT_EQ(exits(0, 1, "lost rank 99 on b"), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(0));
}

TEST_F(LifeCycleTest, ABlamedRankThatLivesOnIsStoppedAndNotTheCause) {
  EXPECT_EQ(exits(0, 1, "lost rank 2 on b"), kNothing);
  EXPECT_EQ(deadline_passes(), kTerminate);
  EXPECT_EQ(is_terminated(2), kNothing);
  EXPECT_EQ(life.cause()->exit.id, rank(0));
}

TEST_F(LifeCycleTest, ABlamedRanksHostThatTurnsOutLostIsTheCause) {
  EXPECT_EQ(exits(0, 1, "lost rank 2 on b"), kNothing);
  EXPECT_EQ(deadline_passes(), kTerminate);
  EXPECT_EQ(life.host_failed(1, "silent", now), kNothing);
  EXPECT_EQ(life.cause()->kind, Kind::kHostLost);
}

TEST_F(LifeCycleTest, ANamelessEchoWaitsForAFailureThatIsNotOne) {
  EXPECT_EQ(exits(0, 1, "Connection closed by peer [10.0.0.2]:4321"), kNothing);
  EXPECT_EQ(exits(1, 1, "Connection reset by peer"), kNothing);
  EXPECT_EQ(life.exited({.id = rank(3), .signal = SIGSEGV}, now), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(3));
}

TEST_F(LifeCycleTest, AHostLostAfterItsRanksSucceededDoesNoHarm) {
  EXPECT_EQ(exits(2, 0), kNothing);
  EXPECT_EQ(exits(3, 0), kNothing);
  EXPECT_EQ(life.host_failed(1, "silent", now), kNothing);
  EXPECT_EQ(life.cause(), nullptr);
}

TEST_F(LifeCycleTest, OnlyASeparateCtrlCKillsAtOnce) {
  EXPECT_EQ(life.signalled(SIGINT, now), Actions{LifeCycle::StopHosts{SIGINT}});
  EXPECT_EQ(life.signalled(SIGINT, now + 1ms), kNothing);
  EXPECT_EQ(life.signalled(SIGTERM, now + 1s), kNothing);
  EXPECT_EQ(life.signalled(SIGINT, now + 1s), Actions{LifeCycle::StopHosts{SIGKILL}});
  EXPECT_EQ(exits(0, 1, "KeyboardInterrupt"), kNothing);
  EXPECT_EQ(life.cause()->signal, SIGINT);
}

TEST_F(LifeCycleTest, AHostThatNeverFinishesIsAbandoned) {
  EXPECT_EQ(exits(0, 1), kTerminate);
  life.host_ended(0);
  EXPECT_EQ(deadline_passes(), Actions{LifeCycle::AbandonHost{1}});
}

TEST_F(LifeCycleTest, AHelperFailsTheJobOnlyIfNoRankExplainsIt) {
  const LifeCycle with_helper({{kMpirun, 0}, {rank(0), 0}}, 5s);
  life = with_helper;
  EXPECT_EQ(exits(0, 0), kTerminate);
  EXPECT_EQ(life.exited({.id = kMpirun, .code = 1, .stopped = true}, now), kNothing);
  EXPECT_EQ(life.cause(), nullptr);

  life = with_helper;
  EXPECT_EQ(life.exited({.id = kMpirun, .code = 1}, now), kNothing);
  EXPECT_EQ(life.cause()->exit.id, kMpirun);
  EXPECT_EQ(exits(0, 3), kTerminate);
  EXPECT_EQ(life.cause()->exit.id, rank(0));
}

TEST_F(LifeCycleTest, MpirunHasTimeToSayWhyItEndedARank) {
  life = LifeCycle({{kMpirun, 0}, {rank(0), 0}}, 5s);
  EXPECT_EQ(life.exited({.id = rank(0), .signal = SIGIO}, now), kNothing);
  EXPECT_EQ(life.tick(now += 4s), kNothing);
  EXPECT_EQ(life.exited({.id = kMpirun, .code = 9}, now), kTerminate);
  EXPECT_EQ(life.cause()->exit.code, 9);
}

}  // namespace
}  // namespace hvdrun::launcher
