#include <gmock/gmock.h>

#include <latch>
#include <numeric>

#include "thread_job.h"

namespace hvdrun::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<int64_t>;

constexpr size_t kBulk = 5000;  // elements that do not ride on the agreement

TEST(Engine, AMismatchNamesWhoSentWhatAndLeavesTheJobUsable) {
  ThreadJob job({2, 1});
  job.each([](Engine& engine) {
    const auto bad = Call(HVDRUN_ALLREDUCE, "w", Values(engine.rank() == 2 ? 3 : 2)).run(engine);
    EXPECT_EQ(error_of(engine, *bad, HVDRUN_MISMATCH),
              "w: the ranks disagree on the shape: [2] from ranks 0-1 on host0; [3] from rank 2 on "
              "host1");
    EXPECT_THAT(values_of(engine, *Call(HVDRUN_ALLREDUCE, "w", {1}).run(engine)), ElementsAre(3));
  });
}

TEST(Engine, AnAllreduceLongerThanASegmentIsWhole) {
  ThreadJob job({2, 1});
  Values values(2'200'001);
  std::iota(values.begin(), values.end(), 0);
  Values tripled = values;
  for (int64_t& value : tripled) value *= 3;
  job.each([&](Engine& engine) {
    EXPECT_TRUE(values_of(engine, *Call(HVDRUN_ALLREDUCE, "", values).run(engine)) == tripled);
  });
}

TEST(Engine, JoinedRanksAddNothingAndAutomaticNamesMeetAgainAfterwards) {
  ThreadJob job({2, 1});
  job.each([](Engine& engine) {
    for (int step = 0; step < engine.rank(); ++step) {
      const Call call(HVDRUN_ALLREDUCE, "", Values(step == 0 ? 1 : kBulk, 5));
      EXPECT_THAT(values_of(engine, *call.run(engine)), Each(step == 0 ? 10 : 5));
    }
    if (engine.rank() == 2) {
      for (const Values& rows : {Values{7}, Values(kBulk, 7)}) {
        const auto gathered = Call(HVDRUN_ALLGATHER, "g", rows).run(engine);
        EXPECT_EQ(values_of(engine, *gathered), rows);
        EXPECT_THAT(gathered->received_splits, ElementsAre(0, 0, rows.size()));
      }
      EXPECT_THAT(error_of(engine, *Call(HVDRUN_BROADCAST, "b", {1}).run(engine), HVDRUN_MISMATCH),
                  HasSubstr("join, which ranks 0-1 on host0 called"));
    }
    EXPECT_EQ(Call(HVDRUN_JOIN, "").run(engine)->value, 2);
    EXPECT_THAT(values_of(engine, *Call(HVDRUN_ALLREDUCE, "", {1}).run(engine)), ElementsAre(3));
  });
}

TEST(Engine, SendsMeetTheirReceivesInOrderRoundARingAndToOneself) {
  ThreadJob job({2, 1});
  job.each([](Engine& engine) {
    for (const int offset : {1, 0}) {
      const int from = (engine.rank() + 3 - offset) % 3;
      std::vector<std::shared_ptr<Request>> requests;
      for (const size_t count : {kBulk, size_t{2}}) {
        Call send(HVDRUN_SEND, "", Values(count, engine.rank()));
        send.op.peer = (engine.rank() + offset) % 3;
        requests.push_back(send.submit(engine));
      }
      for (const size_t count : {kBulk, size_t{2}}) {
        Call receive(HVDRUN_RECV, "", Values(count));
        receive.op.peer = from;
        EXPECT_EQ(values_of(engine, *receive.run(engine)), Values(count, from));
      }
      for (const auto& request : requests) values_of(engine, *request);
    }
  });
}

TEST(Engine, ADisjointSetWorksWhileAnotherWaits) {
  ThreadJob job({2, 2}, {}, {{0, 1}, {2, 3}});
  const auto submit = [&](int rank) {
    Call call(HVDRUN_ALLREDUCE, "x", Values(kBulk, 1));
    call.op.process_set = 1 + rank / 2;
    return call.submit(job[rank]);
  };
  const std::vector requests{submit(0), submit(2), submit(3)};
  EXPECT_EQ(values_of(job[2], *requests[1]), Values(kBulk, 2));
  EXPECT_EQ(requests[0]->status, HVDRUN_PENDING);
  EXPECT_EQ(values_of(job[1], *submit(1)), Values(kBulk, 2));
}

TEST(Engine, ANameInFlightIsRefusedUnlessRepeatsAreQueued) {
  ThreadJob job({2});
  Call call(HVDRUN_ALLREDUCE, "x", {1});
  const auto first = call.submit(job[0]);
  EXPECT_THROW(call.submit(job[0]), StatusError);
  call.op.queue_repeats = 1;
  call.values = {10};
  const auto second = call.submit(job[0]);
  EXPECT_THAT(values_of(job[1], *call.run(job[1])), ElementsAre(11));
  EXPECT_THAT(values_of(job[1], *call.run(job[1])), ElementsAre(20));
}

TEST(Engine, ABarrierThatARankPassedBeforeItDiedSucceedsOnTheOthers) {
  ThreadJob job({2});
  struct Gate {
    std::latch reached{1}, opened{1};
  } gate;
  Call stall(HVDRUN_ALLREDUCE, "stall", {1});
  const auto other = stall.submit(job[1]);
  stall.op.user = &gate;
  stall.op.done = [](void* user, hvdrun_handle, hvdrun_status, const char*) {
    static_cast<Gate*>(user)->reached.count_down();
    static_cast<Gate*>(user)->opened.wait();
  };
  const auto stalled = stall.submit(job[0]);
  gate.reached.wait();

  const auto barrier = Call(HVDRUN_BARRIER, "").submit(job[0]);
  EXPECT_EQ(Call(HVDRUN_BARRIER, "").run(job[1])->status, HVDRUN_OK);
  job[1].close();
  while (!job[0].aborted()) std::this_thread::yield();
  gate.opened.count_down();
  job[0].close();
  EXPECT_EQ(barrier->status, HVDRUN_OK) << barrier->error;
}

TEST(Engine, ARefusingAllocatorFailsItsOwnRankOnly) {
  ThreadJob job({2});
  job.each([](Engine& engine) {
    Call call(HVDRUN_ALLGATHER, "g", Values(kBulk, 7));
    if (engine.rank() == 0) {
      EXPECT_EQ(values_of(engine, *call.run(engine)), Values(2 * kBulk, 7));
      return;
    }
    call.op.allocate = [](void*, int32_t, const int64_t*, int32_t) -> void* { return nullptr; };
    EXPECT_THAT(error_of(engine, *call.run(engine), HVDRUN_INVALID_ARGUMENT), HasSubstr("[10000]"));
  });
}

TEST(Engine, ShutdownCompletesWhatAllSubmittedAndFailsTheRestNamingTheRank) {
  ThreadJob job({1, 1});
  const Call both(HVDRUN_ALLREDUCE, "both", Values(kBulk, 1));
  const auto lonely = Call(HVDRUN_ALLREDUCE, "lonely", {1}).submit(job[0]);
  const std::vector requests{both.submit(job[0]), both.submit(job[1])};
  EXPECT_EQ(job[1].stop(), HVDRUN_OK);
  EXPECT_EQ(values_of(job[0], *requests[0]), Values(kBulk, 2));
  EXPECT_THAT(error_of(job[0], *lonely, HVDRUN_ABORTED), HasSubstr("lost rank 1 on host1"));
}

TEST(Engine, RanksGoOnAmongThemselvesAfterRank0HasLeft) {
  ThreadJob job({2, 1}, {}, {{1, 2}});
  EXPECT_EQ(job[0].stop(Leaving::kAtExit), HVDRUN_OK);
  job[0].announce_exit(Exit::Kind::kAfterAllLeave);
  job.each([](Engine& engine) {
    if (engine.rank() == 0) {
      EXPECT_EQ(engine.wait_to_exit(), std::nullopt);
      return;
    }
    Call call(HVDRUN_ALLREDUCE, "", Values(kBulk, 1));
    EXPECT_THAT(error_of(engine, *call.run(engine), HVDRUN_ABORTED), HasSubstr("lost rank 0"));
    call.op.process_set = 1;
    EXPECT_EQ(values_of(engine, *call.run(engine)), Values(kBulk, 2));
    EXPECT_EQ(engine.stop(), HVDRUN_OK);
  });
}

class HeldUpTransfer : public testing::TestWithParam<std::vector<int>> {};

TEST_P(HeldUpTransfer, LetsItsCallerReturnAndEndsOnTheExecutorThread) {
  ThreadJob job(GetParam());
  const Call bulk(HVDRUN_ALLREDUCE, "", Values(200'000, 1));
  job.each([&](Engine& engine) { values_of(engine, *bulk.run(engine)); });

  // Rank 1's executor is stuck in a callback when the next transfer is agreed.
  std::latch opened(1);
  Call gate(HVDRUN_BARRIER, "");
  const auto passed = gate.submit(job[0]);
  gate.op.user = &opened;
  gate.op.done = [](void* user, hvdrun_handle, hvdrun_status, const char*) {
    static_cast<std::latch*>(user)->wait();
  };
  const auto gated = gate.submit(job[1]);
  values_of(job[0], *passed);
  const auto theirs = bulk.submit(job[1]);
  const auto ours = bulk.submit(job[0], Clock::now() + std::chrono::milliseconds(200));
  EXPECT_EQ(ours->status, HVDRUN_PENDING);
  EXPECT_EQ(job[0].stop(Leaving::kByShutdown, Clock::now()), HVDRUN_PENDING);

  opened.count_down();
  EXPECT_EQ(job[0].stop(), HVDRUN_OK);
  EXPECT_EQ(values_of(job[0], *ours), Values(200'000, 2));
  EXPECT_EQ(values_of(job[1], *theirs), Values(200'000, 2));
}

INSTANTIATE_TEST_SUITE_P(Routes, HeldUpTransfer,
                         testing::Values(std::vector{2}, std::vector{1, 1}));

class LostRank : public testing::TestWithParam<int> {};

TEST_P(LostRank, FailsEveryOtherRankByNameEvenInMidTransfer) {
  ThreadJob job({2, 2});
  const int lost = GetParam();
  std::latch connected(4);
  job.each([&](Engine& engine) {
    const Call call(HVDRUN_ALLREDUCE, "", Values(200'000, 1));
    values_of(engine, *call.run(engine));
    connected.arrive_and_wait();
    std::string error;
    try {
      const auto request = call.submit(engine);
      if (engine.rank() == lost) {
        engine.close();
        return;
      }
      error = error_of(engine, *call.run(engine), HVDRUN_ABORTED);
    } catch (const StatusError& refusal) {
      error = refusal.what();
    }
    EXPECT_THAT(error, HasSubstr("lost rank " + std::to_string(lost) + " on host" +
                                 std::to_string(lost / 2)));
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, LostRank, testing::Values(0, 1, 3));

TEST(Engine, TheEndOfAnElasticRoundIsReportedOnceAndOnlyWhenACallFails) {
  ThreadJob job({1});
  std::vector<Failure> reports;
  job[0].stop();
  job[0].start({}, {}, {}, std::make_shared<FailureReporter>([&](std::optional<Failure> failure) {
                 reports.push_back(std::move(failure).value());
               }));
  job[0].interrupt("the ranks changed");
  EXPECT_THAT(reports, testing::IsEmpty());
  EXPECT_THROW(Call(HVDRUN_BARRIER, "").run(job[0]), StatusError);
  EXPECT_THROW(Call(HVDRUN_BARRIER, "").run(job[0]), StatusError);
  EXPECT_THAT(reports, ElementsAre(testing::Field(&Failure::kind, Failure::Kind::kRoundEnded)));
}

TEST(Engine, RoundsFollowEachOtherOnTheSameLinks) {
  ThreadJob job({2, 1});
  job.each([](Engine& engine) {
    for (int round = 0; round < 200; ++round) {
      EXPECT_EQ(values_of(engine, *Call(HVDRUN_ALLREDUCE, "", Values(600, round)).run(engine)),
                Values(600, 3L * round));
      EXPECT_EQ(engine.stop(), HVDRUN_OK);
      engine.start({}, {}, {});
    }
  });
}

TEST(Engine, ABurstLargerThanTheLinksBuffersArrives) {
  ThreadJob job({2, 1});
  job.each([](Engine& engine) {
    std::vector<std::shared_ptr<Request>> requests;
    requests.reserve(2000);
    for (int i = 0; i < 2000; ++i)
      requests.push_back(Call(HVDRUN_ALLREDUCE, "", Values(500, i)).submit(engine));
    for (int i = 0; i < 2000; ++i) ASSERT_EQ(values_of(engine, *requests[i]), Values(500, 3L * i));
  });
}

}  // namespace
}  // namespace hvdrun::runtime
