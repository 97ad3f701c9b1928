#include <gmock/gmock.h>

#include <random>

#include "simulated_job.h"

namespace hvdrun::launcher::stall {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

template <typename... Parts>
auto one_report_with(const Parts&... parts) {
  return ElementsAre(AllOf(HasSubstr(""), HasSubstr(parts)...));
}

/// After some training, all ranks but `odd` wait at the end of backward(), and it is at line 6.
Job& awaiting(Job& job, int odd) {
  job.train();
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (rank != odd) job.ranks[rank].begin(call("all_reduce"));
    job.ranks[rank].go_to(rank == odd ? Stack{own(6), own(9)} : in_backward(9));
  }
  return job;
}

/// The last rank calls `odd` where the others call all_reduce.
Job& diverging(Job& job, const Collective& odd) {
  job.train();
  for (Rank& rank : job.ranks) {
    &rank == &job.ranks.back() ? rank.wait_in(odd, 20) : rank.wait_in(call("all_reduce"), 30);
  }
  return job;
}

TEST(Stall, AnIdleRankIsNamedFirstAfterTheWarningTimeAndNotBefore) {
  Job job(4, {.warning = 10s}, 2);
  awaiting(job, 2).run(9.5);
  EXPECT_THAT(job.messages, IsEmpty());
  job.run(2);
  EXPECT_THAT(
      job.messages,
      ElementsAre(
          "warning: the job has stalled for 10 s: rank 2 on node2 keeps other ranks waiting\n"
          "  rank 2 on node2 is idle, at /w/train.py:6 in main\n"
          "  ranks 0-1, 3 on node1, node2 wait in all_reduce (Float [8]), collective 11, "
          "at /w/train.py:9 in main\n"
          "  The stack of rank 2, most recent call last:\n"
          "    /w/train.py:9 in main\n"
          "    /w/train.py:6 in main"));
}

TEST(Stall, WithoutARecorderTheStacksShowWhoWaits) {
  Job job(2);
  // A group counts as recorded until its first operation.
  for (Rank& rank : job.ranks) rank.snapshot.groups = {{.name = "0"}};
  job.run(1);
  for (Rank& rank : job.ranks) rank.has_recorder = false;
  awaiting(job, 1).run(12);
  EXPECT_THAT(job.messages,
              one_report_with("rank 1 on node2 is idle, at /w/train.py:6",
                              "rank 0 on node1 waits in backward(), at /w/train.py:9"));
}

TEST(Stall, WithoutTheHookAThoroughInspectionFindsTheWait) {
  Job job(2);
  for (Rank& rank : job.ranks) rank.snapshot.responsive.reset();
  job.ranks[0].go_to(in_c10d("barrier", 9));
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 keeps", "waits in barrier"));
}

TEST(Stall, UnderNcclARankSpinsInALaterCallWhileItsCollectiveIsOpen) {
  Job job(2);
  awaiting(job, 1).ranks[0].begin(call("broadcast"));
  job.ranks[0].go_to({own(12)});
  job.ranks[0].main_cpu = 1;
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 keeps",
                                            "rank 0 on node1 waits in all_reduce (Float "
                                            "[8]), collective 11, at /w/train.py:12"));
}

TEST(Stall, UnderNcclAGpuThatWorksOffItsQueueIsProgress) {
  Job job(2);
  for (Rank& rank : job.ranks) {
    for (int i = 0; i < 1000; ++i) rank.begin(call("all_reduce"));
  }
  job.run(100, [&] {
    for (Rank& rank : job.ranks) ++rank.snapshot.groups[0].finished;
  });
  EXPECT_THAT(job.messages, IsEmpty());
}

TEST(Stall, ACounterThatLagsDoesNotHideTheIdleRank) {
  Job job(2);
  job.ranks[1].counter_lag = 1;
  awaiting(job, 1).run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 is idle"));
}

TEST(Stall, ARankThatComputesWithTheGilHeldIsStuck) {
  Job job(2);
  awaiting(job, 1).ranks[1].snapshot.responsive = false;
  job.ranks[1].main_cpu = 1;
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 holds the GIL, at /w/train.py:6"));
}

TEST(Stall, ARankThatWasLastSeenWaitingMayHaveTakenTheGilSince) {
  Job job(2);
  awaiting(job, -1).run(1);
  job.ranks[1].snapshot.responsive = false;
  job.ranks[1].go_to({own(6)});
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 holds the GIL"));
}

TEST(Stall, ARankThatIsStoppedInsideACollectiveIsTheCause) {
  Job job(2);
  awaiting(job, -1).ranks[1].snapshot.state = 'T';
  job.ranks[1].snapshot.responsive = false;
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 keeps", "rank 1 on node2 is stopped"));
}

TEST(Stall, AStoppedRankIsReportedWhateverItsProgram) {
  Job job(2);
  job.ranks[0].snapshot = {.state = 'S'};
  job.ranks[1].snapshot = {.state = 'T'};
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("has stalled", "rank 1 on node2 is stopped"));
}

TEST(Stall, ARankThatPollsBeforeInitIsMissingFromIt) {
  Job job(2);
  job.ranks[0].go_to(in_c10d("init_process_group", 3));
  job.ranks[0].main_cpu = job.ranks[1].main_cpu = 0.002;
  int polls = 0;
  job.run(12, [&] { job.ranks[1].go_to({own(1 + ++polls % 2)}); });
  EXPECT_THAT(job.messages,
              one_report_with("rank 1 on node2 has not called init_process_group, and is idle",
                              "rank 0 on node1 waits in init_process_group"));
}

TEST(Stall, AStuckLoaderShowsTheLineOfItsWorkerButNotOfAnIdleOne) {
  Job job(2);
  awaiting(job, 1).ranks[1].go_to(in_loader(7));
  const Frame start = library("multiprocessing/process.py", "_bootstrap");
  job.ranks[1].snapshot.children = {
      {41, "python", 'S', {library("queue.py", "get"), start, own(7)}},
      {42, "python", 'S', {own(50), start, own(7)}}};
  job.run(12);
  EXPECT_THAT(
      job.messages,
      one_report_with("rank 1 on node2 is stuck in the data loader, at /w/train.py:7 in main\n"
                      "    process 42 (python) of rank 1 on node2 is at /w/train.py:50"));
}

TEST(Stall, RanksThatAreAllInTheirLoadersAreReportedEvenWithoutDistributed) {
  for (const int size : {1, 3}) {
    Job job(size);
    for (Rank& rank : job.ranks) rank.go_to(in_loader(7));
    job.run(12);
    EXPECT_THAT(job.messages, one_report_with("no rank is working", "stuck in the data loader"));
  }
}

TEST(Stall, AHangAtExitNamesTheThread) {
  Job job(2);
  // The last that was seen of the groups was an open collective.
  awaiting(job, -1).run(1);
  job.ranks[1].snapshot.groups.clear();
  job.ranks[0].running = false;
  job.ranks[1].go_to({library("threading.py", "_shutdown")});
  job.ranks[1].snapshot.threads.push_back({"uploader", {own(40)}});
  job.run(12);
  EXPECT_THAT(
      job.messages,
      one_report_with("\n  rank 1 on node2 waits at exit for a thread or a process\n"
                      "    thread uploader of rank 1 on node2 is at /w/train.py:40 in main\n"
                      "  rank 0 on node1 has exited"));
}

TEST(Stall, AStalledGroupIsFoundWhileAnotherGoesOn) {
  Job job(4);
  job.train();
  job.ranks[2].wait_in(call("all_reduce"), 9, {2, 3});
  job.run(12, [&] {
    for (const int rank : {0, 1}) job.ranks[rank].complete(call("all_reduce"), {0, 1});
  });
  EXPECT_THAT(job.messages,
              one_report_with(": rank 3 on node4 keeps", "collective 1 of the group of ranks 2-3"));
}

TEST(Stall, TheReportStaysShortForAThousandRanksAtAThousandLines) {
  Job job(1000, {.warning = 10s}, 8);
  awaiting(job, 777);
  for (int rank = 0; rank < 777; ++rank) job.ranks[rank].go_to(in_backward(100 + rank));
  job.run(13);
  ASSERT_THAT(job.messages, one_report_with("waiting\n  rank 777 on node98 is idle", "more ranks"));
  EXPECT_LT(job.messages[0].size(), 1200);
}

TEST(Stall, TextFromARankCannotSteerTheTerminal) {
  Job job(2);
  awaiting(job, 1).ranks[1].go_to({{"/w/\x1b[2J.py", 6, "a\nb"}});
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("/w/?[2J.py:6 in a?b"));
}

TEST(Divergence, TheOperationTheSizeAndTheTypeEachCount) {
  const std::pair<Collective, std::string> cases[] = {
      {call("broadcast"), "broadcast (Float [8])"},
      {call("all_reduce", {3, 5}), "all_reduce (Float [3, 5])"},
      {call("all_reduce", {8}, "Half"), "all_reduce (Half [8])"}};
  for (const auto& [odd, text] : cases) {
    Job job(3);
    diverging(job, odd).run(12);
    EXPECT_THAT(
        job.messages,
        one_report_with("rank 2 on node3 has called a different collective\n  rank 2 on",
                        "first differ at collective 11:\n    rank 2 on node3 called " + text,
                        "\n    ranks 0-1 on node1, node2 called all_reduce (Float [8])"));
  }
}

TEST(Divergence, OfTwoRanksTheOneThatBreaksItsHabitIsOdd) {
  Job job(2);
  diverging(job, call("broadcast")).run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 has called a different"));
}

TEST(Divergence, OneThatCompletesIsReportedOnceAndEndsNothing) {
  Job job(3);
  job.run(300, [&] {
    for (const int rank : {0, 1, 2})
      job.ranks[rank].complete(call("broadcast", {rank == 1 ? 4 : 8}));
  });
  EXPECT_THAT(job.messages, one_report_with("\n    rank 1 on node2 called broadcast (Float [4])"));
  EXPECT_FALSE(job.failure);
}

TEST(Divergence, InputsThatMayDifferAreNone) {
  Job job(2);
  job.run(300, [&] {
    for (const int rank : {0, 1}) {
      Collective transfer = call(rank == 0 ? "send 0->1" : "recv 1<-0");
      transfer.point_to_point = true;
      job.ranks[rank].complete(transfer);
      job.ranks[rank].complete(call("all_to_all", {rank + 1}));
      job.ranks[rank].complete(call("all_reduce", {rank == 0 ? 2 : 4, rank == 0 ? 4 : 2}));
    }
  });
  EXPECT_THAT(job.messages, IsEmpty());
  EXPECT_LE(job.thorough_inspections, 6);
}

/// All ranks wait in the same collective, and the `cuts` are pairs of sender and receiver.
Job cut_job(const std::vector<std::pair<int, int>>& cuts) {
  Job job(3, {.warning = 10s, .shutdown = 20s});
  diverging(job, call("all_reduce"));
  for (int rank = 0; rank < 3; ++rank)
    job.ranks[rank].snapshot.addresses = {sformat("10.0.0.{}", rank)};
  for (const auto& [from, to] : cuts) {
    job.ranks[from].snapshot.silent_peers.push_back(sformat("10.0.0.{}", to));
  }
  job.run(22);
  return job;
}

TEST(Links, OneCutLinkNamesBothEndsAndBlamesNeither) {
  const Job job = cut_job({{0, 2}, {2, 0}});
  EXPECT_THAT(job.messages, one_report_with("the link between node1 and node3 is silent",
                                            "rank 2 on node3 gets no answer from node1"));
  EXPECT_EQ(job.failure.value().host, "");
}

TEST(Links, AHostThatSeveralCannotReachIsBlamed) {
  EXPECT_EQ(cut_job({{0, 1}, {1, 2}}).failure.value().host, "node2");
}

TEST(Links, AHostThatDoesNotAnswerIsNamedAndBlamed) {
  Job job(2, {.warning = 10s, .shutdown = 20s});
  awaiting(job, 1).ranks[1].host_answers = false;
  job.run(22);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 cannot be inspected"));
  EXPECT_EQ(job.failure.value().host, "node2");
}

TEST(NoFalseAlarm, ARankThatWorksGetsOnlyACalmNoteAndOnlyLate) {
  const std::function<void(Rank&)> kinds_of_work[] = {
      [](Rank& rank) { rank.main_cpu = 0.1; },
      [](Rank& rank) { rank.other_cpu = 1; },
      [](Rank& rank) { rank.io_bytes = 1e6; },
      [](Rank& rank) {
        rank.main_cpu = 0.002;
        rank.snapshot.seconds_since_output = 0.1;
      },
      [](Rank& rank) { rank.go_to({library("torch/serialization.py", "save"), own(6)}); },
      [](Rank& rank) {
        rank.go_to({own(6), library("torch/_dynamo/convert_frame.py", "_compile")});
      },
      [](Rank& rank) {
        rank.go_to({library("triton/compiler/compiler.py", "compile"), own(6)});
        rank.snapshot.responsive = false;
        rank.main_cpu = 1;
      }};
  for (const auto& start_work : kinds_of_work) {
    Job job(3);
    start_work(awaiting(job, 0).ranks[0]);
    job.run(58);
    EXPECT_THAT(job.messages, IsEmpty());
    job.run(5);
    EXPECT_THAT(job.messages, ElementsAre(StartsWith("note: for 60 s now, rank 0 on node1 keeps")));
    job.run(3600);
    EXPECT_FALSE(job.failure);
    EXPECT_LE(job.thorough_inspections, 20);
  }
}

TEST(NoFalseAlarm, BackgroundThreadsDoNotPassForWork) {
  Job job(2);
  Rank& stuck = awaiting(job, 1).ranks[1];
  stuck.other_cpu = 0.03;
  stuck.io_bytes = 20e3;
  stuck.snapshot.seconds_since_output = 0.1;
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("rank 1 on node2 is idle"));
}

TEST(NoFalseAlarm, AnIdleRankMayBeWaitingForTheOneThatWorks) {
  Job job(3);
  awaiting(job, 1).ranks[0].finish();
  job.ranks[0].go_to({own(5)});
  job.ranks[0].main_cpu = 1;
  job.run(40);
  EXPECT_THAT(job.messages, IsEmpty());
  job.ranks[0].main_cpu = 0;
  job.run(12);
  EXPECT_THAT(job.messages, one_report_with("warning: the job has stalled"));
}

TEST(NoFalseAlarm, ASlowTransferIsNoStall) {
  Job job(2);
  diverging(job, call("all_reduce")).ranks[0].io_bytes = 1e6;
  job.run(50);
  EXPECT_THAT(job.messages, IsEmpty());
}

TEST(NoFalseAlarm, ReceivesThatNoCounterShowsAreProgress) {
  Job job(2);
  job.train();
  for (Rank& rank : job.ranks) {
    rank.go_to(in_c10d("recv", 8));
    rank.main_cpu = 0.01;
  }
  job.run(100);
  EXPECT_THAT(job.messages, IsEmpty());
}

TEST(NoFalseAlarm, ALongBackwardPassWithoutARecorderIsNoWait) {
  Job job(2);
  for (Rank& rank : job.ranks) {
    rank.has_recorder = false;
    rank.main_cpu = 1;
  }
  awaiting(job, -1).run(50);
  EXPECT_THAT(job.messages, IsEmpty());
}

TEST(NoFalseAlarm, ProgramsWithoutDistributedMaySleep) {
  Job job(3, {.warning = 10s, .shutdown = 10s});
  job.ranks[1].snapshot.responsive.reset();
  job.ranks[2].snapshot = {.state = 'S'};
  job.run(3600);
  EXPECT_THAT(job.messages, IsEmpty());
  EXPECT_FALSE(job.failure);
  EXPECT_LE(job.thorough_inspections, 15);
}

TEST(NoFalseAlarm, TimeInSuspensionAndUnderOtherRanksDoesNotCount) {
  const std::function<void(Job&)> breaks[] = {[](Job& job) { job.detector.forget(); },
                                              [](Job& job) { job.now += 1h; },
                                              [](Job& job) { job.first_process = 5; }};
  for (const auto& interrupt : breaks) {
    Job job(2);
    awaiting(job, 1).run(8);
    interrupt(job);
    job.run(8);
    EXPECT_THAT(job.messages, IsEmpty());
    job.run(4);
    EXPECT_THAT(job.messages, SizeIs(1));
  }
}

TEST(Reports, RepeatAtGrowingIntervalsAndSayWhenTheJobMoves) {
  Job job(2);
  awaiting(job, 1).run(1000);
  EXPECT_THAT(job.messages, ElementsAre(HasSubstr("for 10 s"), HasSubstr("for 40 s"),
                                        HasSubstr("for 120 s"), HasSubstr("for 360 s")));
  EXPECT_FALSE(job.failure);
  job.messages.clear();
  job.ranks[1].begin(call("all_reduce"));
  job.train();
  EXPECT_THAT(job.messages, ElementsAre("the job is moving again, after 1000 s"));
  awaiting(job, 0).run(12);
  EXPECT_THAT(job.messages.back(), HasSubstr("stalled for 10 s: rank 0"));
}

TEST(Reports, APauseInEachStepIsReportedEverLessOftenButALongerOneSoon) {
  Job job(2);
  for (int step = 0; step < 100; ++step) {
    awaiting(job, 1).run(13);
    job.ranks[1].begin(call("all_reduce"));
  }
  EXPECT_THAT(job.messages, SizeIs(testing::Le(14)));
  job.messages.clear();
  awaiting(job, 1).run(30);
  EXPECT_THAT(job.messages, testing::Contains(HasSubstr("the job has stalled")));
}

TEST(Reports, ACollectiveThatFailsIsNoRecovery) {
  Job job(2);
  awaiting(job, 1).run(12);
  job.ranks[0].finish();
  job.ranks[0].go_to({library("traceback.py", "print_exception")});
  job.run(1);
  job.ranks[0].running = false;
  job.run(5);
  EXPECT_THAT(job.messages, SizeIs(1));
}

TEST(Limits, TheShutdownTimeEndsAStallAndBlamesTheHostOfTheStuckRank) {
  Job job(2, {.warning = 10s, .shutdown = 30s});
  awaiting(job, 1).run(29);
  EXPECT_THAT(job.messages, one_report_with("the job will fail in 20 s"));
  job.run(3);
  EXPECT_THAT(job.failure.value().report,
              StartsWith("the job was ended after 30 s without progress: rank 1 on node2 keeps"));
  EXPECT_EQ(job.failure->host, "node2");
}

TEST(Limits, ARankThatExitedIsTheCauseButItsHostIsHealthy) {
  Job job(2, {.warning = 10s, .shutdown = 10s});
  awaiting(job, 1).ranks[1].running = false;
  job.run(12);
  EXPECT_THAT(job.failure.value().report, HasSubstr("\n  rank 1 on node2 has exited"));
  EXPECT_EQ(job.failure->host, "");
}

TEST(Limits, ARankThatWorksOrSpinsIsEndedLaterAndNotBlamed) {
  Job job(2, {.warning = 10s, .shutdown = 20s});
  awaiting(job, 1).ranks[1].main_cpu = 1;
  job.run(58);
  EXPECT_FALSE(job.failure);
  job.run(5);
  EXPECT_EQ(job.failure.value().host, "");
}

TEST(Limits, RanksThatGoOnTogetherAreSpared) {
  Job job(3, {.warning = 10s, .shutdown = 20s});
  job.train();
  job.ranks[2].wait_in(call("barrier"), 9);
  job.run(600, [&] {
    for (const int rank : {0, 1}) job.ranks[rank].complete(call("all_reduce"), {0, 1});
  });
  EXPECT_FALSE(job.failure);
  EXPECT_THAT(job.messages, testing::Each(StartsWith("note: ")));
}

TEST(Limits, OneBelowTheWarningTimeEndsOnlyADeadlock) {
  Job slow(2, {.warning = 10s, .shutdown = 5s});
  awaiting(slow, 1).run(600);
  EXPECT_FALSE(slow.failure);
  Job deadlocked(2, {.warning = 10s, .shutdown = 5s});
  diverging(deadlocked, call("broadcast")).run(17);
  EXPECT_TRUE(deadlocked.failure);
}

TEST(Limits, WithoutAWarningTimeTheJobEndsUnannounced) {
  Job job(2, {.warning = std::nullopt, .shutdown = 20s});
  awaiting(job, 1).run(22);
  EXPECT_THAT(job.messages, IsEmpty());
  EXPECT_TRUE(job.failure);
}

TEST(Deadlock, DifferentCollectivesEndTheJobAMinuteAfterTheReportUnlessThatIsOff) {
  Job job(2);
  diverging(job, call("broadcast")).run(69);
  EXPECT_THAT(job.messages.at(0), HasSubstr("This is a deadlock, so the job will fail in 60 s"));
  EXPECT_FALSE(job.failure);
  job.run(3);
  EXPECT_THAT(job.failure.value().report, HasSubstr("in a deadlock"));
  EXPECT_EQ(job.failure->host, "");

  Job spared(2, {.warning = 10s, .ends_deadlocks = false});
  diverging(spared, call("broadcast")).run(600);
  EXPECT_FALSE(spared.failure);
}

TEST(Deadlock, ACycleOverGroupsIsCertainUnlessAnotherThreadCouldBreakIt) {
  for (const bool has_thread : {false, true}) {
    Job job(3);
    job.train();
    job.ranks[0].wait_in(call("barrier"), 20, {0, 1});
    for (const int rank : {1, 2}) job.ranks[rank].wait_in(call("all_reduce"), 30);
    if (has_thread) job.ranks[1].snapshot.threads.push_back({"saver", {own(40)}});
    job.run(100);
    EXPECT_THAT(
        job.messages.at(0),
        AllOf(HasSubstr("rank 0 on node1 has not begun collective 11"),
              HasSubstr("rank 1 on node2 has not begun collective 1 of the group of ranks 0-1")));
    EXPECT_EQ(job.failure.has_value(), !has_thread);
  }
}

TEST(Deadlock, WaitingInTheSameCollectiveOrInReceivesIsNotCertain) {
  Job same(2);
  diverging(same, call("all_reduce")).run(600);
  Job receiving(2);
  receiving.train();
  for (Rank& rank : receiving.ranks) rank.go_to(in_c10d("recv", 8));
  receiving.run(600);
  EXPECT_THAT(receiving.messages.at(0), HasSubstr("ranks 0-1 on node1, node2 wait in recv"));
  for (const Job* job : {&same, &receiving}) {
    EXPECT_FALSE(job->failure);
    EXPECT_THAT(job->messages.at(0),
                AllOf(HasSubstr("every rank is waiting"), Not(HasSubstr("fail"))));
    EXPECT_LE(job->thorough_inspections, 15);
  }
}

/// Each inspection falls into a new step, in which each rank waits with its own probability.
void sample_steps(Job& job, double seconds, const std::vector<double>& waits, unsigned seed) {
  std::minstd_rand random(seed);
  job.run(seconds, [&] {
    for (size_t rank = 0; rank < waits.size(); ++rank) {
      job.ranks[rank].complete(call("broadcast"));
      job.ranks[rank].wait_in(call("all_reduce"), 9);
      if (std::bernoulli_distribution(waits[rank])(random)) continue;
      job.ranks[rank].finish();
      job.ranks[rank].go_to({own(6)});
    }
  });
}

TEST(SlowRank, IsNoticedOnceAndMarkedUntilItCatchesUp) {
  Job job(3);
  sample_steps(job, 20, {0.9, 0.02, 0.9}, 1);
  EXPECT_THAT(job.messages, one_report_with("note: rank 1 on node2 is slow",
                                            "rank 1 on node2 was most often at /w/train.py:6"));
  sample_steps(job, 300, {0.9, 0.02, 0.9}, 2);
  EXPECT_THAT(job.messages, SizeIs(1));
  EXPECT_THAT(job.stragglers(), ElementsAre(1));
  job.train(20);
  EXPECT_THAT(job.stragglers(), IsEmpty());
}

TEST(SlowRank, MayWorkForLongerThanTheWarningTimeInEachStep) {
  Job job(2);
  job.ranks[1].main_cpu = 1;
  for (int step = 0; step < 6; ++step) {
    job.ranks[0].wait_in(call("all_reduce"), 9);
    job.run(15);
    job.ranks[0].finish();
    job.ranks[1].complete(call("all_reduce"));
  }
  EXPECT_THAT(job.messages, one_report_with("note: rank 1 on node2 is slow"));
}

TEST(SlowRank, ChanceMakesNone) {
  for (unsigned seed = 1; seed < 10; ++seed) {
    Job job(2);
    sample_steps(job, 600, {0.1 * seed, 0.1 * seed}, seed);
    EXPECT_THAT(job.messages, IsEmpty()) << seed;
  }
}

TEST(SlowRank, LongCheckpointsMakeNoneThoughStatusMarksTheWriter) {
  Job job(2);
  job.ranks[0].io_bytes = 1e6;
  for (const double seconds : {9, 30, 30}) {
    awaiting(job, 0).run(seconds);
    EXPECT_THAT(job.stragglers(), ElementsAre(0));
    job.ranks[0].begin(call("all_reduce"));
  }
  EXPECT_THAT(job.messages, IsEmpty());
}

}  // namespace
}  // namespace hvdrun::launcher::stall
