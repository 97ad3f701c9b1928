#include "launcher/job/fixed_policy.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "launcher/mpi/tasks.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using protocol::ProcessId;
using testing::HasSubstr;
using testing::StartsWith;
using enum contract::Failure::Kind;

constexpr char kGlooError[] =
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer";

/// Ranks 0 and 1 on host a, ranks 2 and 3 on host b.
class Job {
 public:
  explicit Job(bool through_mpirun = false) {
    Layout layout{
        .hosts = {{.agent = 0, .name = "a", .ranks = 2}, {.agent = 1, .name = "b", .ranks = 2}},
        .plan = discovery::plan_ranks({{"a", 2}, {"b", 2}}, 4, "")};
    std::vector<SpawnTask> tasks = rank_tasks({}, layout, {});
    const StartMethod& method =
        through_mpirun ? mpi::start_through_mpirun({}, layout, tasks) : kDirectStart;
    policy_.emplace(std::move(layout), std::move(tasks), method);
    tell(event::Tick{});
  }

  void tell(const Event& event) {
    for (const Action& action : policy_->on(event, now_)) {
      if (const auto* order = std::get_if<action::StopJob>(&action)) stop = *order;
      if (const auto* line = std::get_if<action::Announce>(&action)) said += line->text + "\n";
    }
  }
  void exits(int rank, int code, const std::string& error_excerpt = "") {
    tell(event::Exited{{.id = ProcessId::rank(rank), .code = code, .stderr_tail = error_excerpt}});
  }
  void dies(int rank, int signal) {
    tell(event::Exited{
        {.id = ProcessId::rank(rank), .signal = signal, .stopped = stop.has_value()}});
  }
  void reports(int rank, contract::Failure::Kind kind, int culprit) {
    tell(event::Reported{rank, contract::Failure{kind, {culprit}, rank, 0, "the reason"}});
  }
  void fails_over(int rank, contract::Failure::Kind kind, int culprit) {
    reports(rank, kind, culprit);
    exits(rank, 1);
  }
  /// How long it was until the job stopped.
  Duration wait() {
    const TimePoint start = now_;
    while (!stop) {
      now_ = policy_->deadline().value();
      tell(event::Tick{});
    }
    return now_ - start;
  }

  void double_check(const std::string& host) { policy_->double_check(host); }
  [[nodiscard]] Outcome outcome() const { return policy_->failure().value_or(Outcome{}); }

  std::optional<action::StopJob> stop;
  std::string said;

 private:
  std::optional<FixedPolicy> policy_;
  TimePoint now_;
};

TEST(FixedPolicy, SuccessStopsTheHostsOnlyAfterTheLastRank) {
  Job job;
  for (const int rank : {2, 0, 1}) job.exits(rank, 0);
  EXPECT_FALSE(job.stop);
  job.exits(3, 0);
  EXPECT_TRUE(job.stop);
  EXPECT_EQ(job.outcome().status, 0);
}

TEST(FixedPolicy, BlamesTheHostOfTheFirstCauseThoughItsPeerExitsSooner) {
  Job job;
  job.exits(0, 1, kGlooError);
  EXPECT_EQ(job.outcome().host, "");
  job.dies(3, SIGSEGV);
  EXPECT_TRUE(job.stop);
  EXPECT_EQ(job.outcome().host, "b");
}

TEST(FixedPolicy, APeerThatTimesOutIsNotBlamedForAHostThatIsCutOff) {
  Job job;
  job.exits(0, 1, "RuntimeError: [gloo/unbound_buffer.cc:78] Timed out waiting 5000ms for recv");
  EXPECT_EQ(job.outcome().host, "");
  job.tell(event::HostFailed{"b", "it has been silent for 25 s"});
  EXPECT_EQ(job.outcome().host, "b");
  EXPECT_THAT(job.outcome().report, StartsWith("lost b (ranks 2-3)"));
}

TEST(FixedPolicy, AnErrorThatAnotherHostHasTooBlamesNoHost) {
  Job job;
  job.exits(0, 1, "[rank0]: NameError: name 'modle' is not defined");
  EXPECT_EQ(job.outcome().host, "a");
  job.tell(event::Exited{{.id = ProcessId::rank(2),
                          .signal = SIGTERM,
                          .stopped = true,
                          .stderr_tail = "[rank2]: NameError: name 'modle' is not defined"}});
  EXPECT_EQ(job.outcome().host, "");
}

TEST(FixedPolicy, TheOthersGetAMomentToFailLikeAHostThatIsInDoubt) {
  Job alike;
  alike.double_check("a");
  alike.exits(0, 3, "no such data set");
  EXPECT_FALSE(alike.stop);
  alike.exits(2, 3, "no such data set");
  EXPECT_TRUE(alike.stop);
  EXPECT_EQ(alike.outcome().host, "");

  Job unlike;
  unlike.double_check("a");
  unlike.exits(0, 3, "the disk is full");
  unlike.exits(2, 3, "my peer has gone");
  EXPECT_EQ(unlike.wait(), 2s);
  EXPECT_EQ(unlike.outcome().host, "a");
}

TEST(FixedPolicy, TheFirstFailureStopsTheJobAndStaysTheCause) {
  Job job;
  job.exits(2, 7, "lost rank 1 on a\nConnectionResetError: Connection reset by peer");
  ASSERT_TRUE(job.stop);
  EXPECT_FALSE(job.stop->from_outside);
  job.exits(0, 9);
  job.dies(1, SIGTERM);
  EXPECT_EQ(job.outcome().status, 7);
  EXPECT_THAT(job.outcome().report,
              StartsWith("rank 2 on b exited with code 7\n  Also failed: rank 0.\n"));
}

TEST(FixedPolicy, AnyChainOfReportsInAnyOrderLeadsToTheRankThatFailedFirst) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> ranks{0, 1, 2, 3};
    std::ranges::shuffle(ranks, random);
    const int first = ranks[0];
    std::map<int, int> lost;
    for (size_t i = 1; i < ranks.size(); ++i) lost[ranks[i]] = ranks[random() % i];

    // Each rank has two turns: in the first it reports, and in the second it exits.
    std::vector<int> turns{0, 0, 1, 1, 2, 2, 3, 3};
    std::ranges::shuffle(turns, random);
    Job job;
    std::set<int> reported;
    for (const int rank : turns) {
      if (!reported.insert(rank).second) {
        EXPECT_TRUE(rank != first || !job.stop) << "seed " << seed;
        job.exits(rank, rank == first ? 42 : 1, random() % 2 == 0 ? kGlooError : "");
      } else if (rank != first) {
        job.reports(rank, kExiting, lost[rank]);
      }
    }
    EXPECT_EQ(job.outcome().status, 42) << "seed " << seed;
  }
}

TEST(FixedPolicy, ARankThatIsSlowToExitIsWaitedForAloudAndThenInterrupted) {
  Job job;
  job.fails_over(0, kExiting, 2);
  EXPECT_EQ(job.wait(), 60s);
  EXPECT_THAT(job.said, HasSubstr("waiting up to 60 s for rank 2 on b to exit"));
  EXPECT_EQ(job.stop->signal, SIGINT);
  job.tell(event::Exited{{.id = ProcessId::rank(2), .code = 42, .stopped = true}});
  EXPECT_EQ(job.outcome().status, 42);
}

TEST(FixedPolicy, ARankThatLeftAndRunsOnIsStillTheCause) {
  Job job;
  job.fails_over(0, kShutDown, 2);
  EXPECT_EQ(job.wait(), 30s);
  job.dies(2, SIGTERM);
  EXPECT_EQ(job.outcome().status, 1);
  EXPECT_THAT(job.outcome().report, StartsWith("rank 2 on b called shutdown()"));
}

TEST(FixedPolicy, ARankThatExitedWithZeroTooEarlyIsTheCauseButNotTheStatus) {
  Job job;
  job.exits(2, 0);
  job.fails_over(0, kExiting, 2);
  EXPECT_TRUE(job.stop);
  EXPECT_EQ(job.outcome().status, 1);
  EXPECT_EQ(job.outcome().report,
            "rank 2 on b exited with code 0 while other ranks still needed it\n"
            "  The ranks were told: the reason\n"
            "  As a result, rank 0 on a exited with code 1.");
}

TEST(FixedPolicy, AStalledRankIsNotWaitedForAndItsOwnComplaintCountsForNothing) {
  Job job;
  job.fails_over(0, kStalled, 2);
  EXPECT_TRUE(job.stop);
  job.fails_over(2, kExiting, 0);
  EXPECT_THAT(job.outcome().report, StartsWith("rank 2 on b stalled the job\n"));
}

TEST(FixedPolicy, AnErrorThatTheProgramCaughtDoesNotExplainALaterFailure) {
  Job job;
  job.reports(0, kShutDown, 1);
  job.exits(3, 5);
  EXPECT_TRUE(job.stop);
  EXPECT_THAT(job.outcome().report, StartsWith("rank 3 on b"));

  Job recovered;
  recovered.reports(0, kShutDown, 1);
  recovered.tell(event::Reported{0});
  recovered.exits(0, 5);
  EXPECT_TRUE(recovered.stop);
  EXPECT_THAT(recovered.outcome().report, StartsWith("rank 0 on a"));
}

TEST(FixedPolicy, RanksThatBlameEachOtherOrAStrangerStillEndTheJob) {
  Job job;
  job.fails_over(0, kExiting, 2);
  job.fails_over(2, kExiting, 0);
  EXPECT_TRUE(job.stop);
  EXPECT_THAT(job.outcome().report, StartsWith("rank 0 on a exited with code 1"));

  Job other;
  other.fails_over(0, kExiting, 99);
  EXPECT_TRUE(other.stop);
}

TEST(FixedPolicy, TheHostOfAnUnreachableRankThatTurnsOutLostIsTheCause) {
  Job job;
  job.fails_over(0, kUnreachable, 2);
  EXPECT_THAT(job.outcome().report,
              StartsWith("rank 2 on b could not be reached from rank 0 on a"));
  job.tell(event::HostFailed{"b", "silent"});
  EXPECT_EQ(job.outcome().status, 255);
  EXPECT_EQ(job.outcome().report, "lost b (ranks 2-3): silent");
}

TEST(FixedPolicy, TheWordsOfAForeignRuntimeWaitForAFailureWithoutThem) {
  Job job;
  job.exits(0, 1, kGlooError);
  job.exits(1, 1, "torch.distributed.DistNetworkError: Connection reset by peer");
  EXPECT_FALSE(job.stop);
  job.dies(3, SIGSEGV);
  EXPECT_TRUE(job.stop);
  EXPECT_EQ(job.outcome().status, 128 + SIGSEGV);
}

TEST(FixedPolicy, ARankThatExitedWithZeroIsWhatAForeignRuntimeLost) {
  for (const bool exits_first : {true, false}) {
    Job job;
    if (exits_first) job.exits(3, 0);
    job.exits(0, 1, kGlooError);
    if (!exits_first) job.exits(3, 0);
    job.wait();
    job.tell(event::Exited{{.id = ProcessId::rank(2), .stopped = true}});
    EXPECT_THAT(job.outcome().report,
                StartsWith("rank 3 on b exited with code 0 while other ranks still needed it\n"
                           "  As a result, rank 0 on a exited with code 1.\n"));
    EXPECT_EQ(job.outcome().status, 1);
    EXPECT_EQ(job.outcome().host, "");
  }
}

TEST(FixedPolicy, WhenGlooAbortsOverASizeTheTracebacksShowTheOddRank) {
  const auto traceback = [](int line) {
    return "[rank]: Traceback (most recent call last):\n"
           "[rank]:   File \"/w/train.py\", line 1, in <module>\n"
           "[rank]:   File \"/w/train.py\", line " +
           std::to_string(line) +
           ", in main\n"
           "[rank]:   File \"/env/site-packages/torch/_tensor.py\", line 647, in backward\n" +
           kGlooError;
  };
  Job job;
  job.tell(event::Exited{{.id = ProcessId::rank(0),
                          .signal = SIGABRT,
                          .stderr_tail = "op.preamble.length <= op.nbytes. 40 vs 4\n"
                                         "Thread 0x7f (most recent call first):\n"
                                         "  File \"/w/train.py\", line 9 in main\n"
                                         "  File \"/w/train.py\", line 1 in <module>\n"}});
  EXPECT_FALSE(job.stop);
  for (const int rank : {1, 2, 3}) job.exits(rank, 1, traceback(rank == 2 ? 5 : 9));
  EXPECT_TRUE(job.stop);
  EXPECT_THAT(job.outcome().report,
              HasSubstr("\n  rank 2 on b was at /w/train.py:5 in main\n"
                        "  ranks 0-1, 3 on a, b were at /w/train.py:9 in main\n"));
  EXPECT_EQ(job.outcome().host, "");
}

TEST(FixedPolicy, AHostLostAfterItsRanksSucceededDoesNoHarm) {
  Job job;
  job.exits(2, 0);
  job.exits(3, 0);
  job.tell(event::HostFailed{"b", "silent"});
  EXPECT_FALSE(job.stop);
  EXPECT_EQ(job.outcome().status, 0);
  EXPECT_EQ(job.said, "warning: lost b: silent\n");
}

TEST(FixedPolicy, SigtermToAnAgentLeavesTheOthersTimeToSave) {
  Job job;
  job.tell(event::HostPreempted{"b"});
  EXPECT_TRUE(job.stop.value().from_outside);
  EXPECT_EQ(job.outcome().report, "lost b (ranks 2-3): its agent got SIGTERM");
}

TEST(FixedPolicy, MpirunFailsTheJobOnlyIfNoRankExplainsIt) {
  Job job(true);
  job.tell(event::Exited{{.id = ProcessId::helper(0), .code = 1}});
  EXPECT_FALSE(job.stop);
  EXPECT_THAT(job.outcome().report, StartsWith("mpirun on a exited with code 1"));
  job.exits(0, 3);
  EXPECT_TRUE(job.stop);
  EXPECT_EQ(job.outcome().status, 3);
}

TEST(FixedPolicy, MpirunHasTimeToSayWhyItEndedARank) {
  Job job(true);
  job.dies(0, SIGIO);
  EXPECT_FALSE(job.stop);
  job.tell(event::Exited{{.id = ProcessId::helper(0), .code = 9}});
  EXPECT_EQ(job.wait(), 2s);
  EXPECT_EQ(job.outcome().status, 9);
}

}  // namespace
}  // namespace hvdrun::launcher
