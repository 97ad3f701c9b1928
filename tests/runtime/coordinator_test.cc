#include "runtime/engine/coordinator.h"

#include <gmock/gmock.h>

#include <cmath>

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CoordinatorTest : public testing::Test, public CoordinatorOutput {
 protected:
  void send(int rank, const ToRank& message) override {
    if (rank == 1) heard_.push_back(message);
  }
  void warn(const std::string& text) override { warnings_.push_back(text); }

  bool host_answers(int /*rank*/) override { return true; }

  void start(const Settings& settings = {}) {
    coordinator_.configure(settings);
    for (int rank = 0; rank < 3; ++rank) coordinator_.receive(rank, Hello{}, now_);
    heard_.clear();
  }

  static Signature floats(int64_t count, hvdrun_op_kind kind = HVDRUN_ALLREDUCE) {
    return {.kind = kind, .tensors = {{HVDRUN_FLOAT32, {count}}}};
  }
  void submit(int rank, const std::string& name, const Signature& signature, int32_t set = 0) {
    coordinator_.receive(
        rank, Submit{.id = ++last_id_, .process_set = set, .name = name, .signature = signature},
        now_);
  }
  void submit_all(const std::string& name, const Signature& signature) {
    for (int rank = 0; rank < 3; ++rank) submit(rank, name, signature);
  }

  static Signature on_gpu(Signature signature) {
    signature.device = HVDRUN_CUDA;
    return signature;
  }
  static Signature end_on_gpu(hvdrun_op_kind kind, int peer) {
    Signature signature = on_gpu(floats(100, kind));
    signature.peer = peer;
    return signature;
  }
  void exchange_in_ring(int rank) {
    for (const Signature& end :
         {end_on_gpu(HVDRUN_SEND, (rank + 1) % 3), end_on_gpu(HVDRUN_RECV, (rank + 2) % 3)}) {
      coordinator_.receive(
          rank, Submit{.id = ++last_id_, .name = "ring", .signature = end, .exchange = true}, now_);
    }
  }

  /// How many operations each batch that rank 1 got since the last call holds.
  std::vector<size_t> batch_sizes() {
    std::vector<size_t> sizes;
    for (const ToRank& message : std::exchange(heard_, {}))
      sizes.push_back(std::get<Batch>(message).ops.size());
    return sizes;
  }
  const Agreed& last() { return std::get<Batch>(heard_.back()).ops.front(); }

  std::string error_when_rank_2(const std::function<void(Signature&)>& change,
                                hvdrun_op_kind kind = HVDRUN_ALLREDUCE) {
    Signature odd = floats(4, kind);
    change(odd);
    for (int rank = 0; rank < 3; ++rank) submit(rank, "t", rank == 2 ? odd : floats(4, kind));
    return last().error;
  }

  Roster roster_{{"a", "b"}, {0, 0, 1}};
  Coordinator coordinator_{roster_, *this};
  TimePoint now_ = TimePoint() + 1h;
  uint64_t last_id_ = 0;
  std::vector<ToRank> heard_;
  std::vector<std::string> warnings_;
};

TEST_F(CoordinatorTest, WhatIsAgreedWhileABatchRunsIsFusedUpToTheThreshold) {
  start({.fusion_bytes = 1200});
  for (const char* name : {"a", "b", "c", "d", "e"}) submit_all(name, floats(100));
  submit_all("other kind", floats(1, HVDRUN_BROADCAST));
  submit_all("f", floats(100));
  EXPECT_THAT(batch_sizes(), ElementsAre(1));
  coordinator_.receive(0, BatchDone{}, now_);
  EXPECT_THAT(batch_sizes(), ElementsAre(3, 2, 1));
}

TEST_F(CoordinatorTest, GpuOperationsGatherUntilABucketIsFullOrARankWaits) {
  start();
  const auto mebibytes = [](int64_t count) { return on_gpu(floats(count << 18)); };
  for (const char* name : {"a", "b", "c"}) submit_all(name, mebibytes(10));
  submit_all("on the CPU", floats(100));
  coordinator_.receive(0, BatchDone{}, now_);
  EXPECT_THAT(batch_sizes(), ElementsAre(1, 1));
  for (const char* name : {"d", "e", "f"}) submit_all(name, mebibytes(10));
  EXPECT_THAT(batch_sizes(), ElementsAre(3));
  coordinator_.receive(2, Flush{}, now_);
  EXPECT_THAT(batch_sizes(), ElementsAre(2));

  submit_all("g", mebibytes(1));
  for (int done = 0; done < 3; ++done) {
    EXPECT_THAT(batch_sizes(), IsEmpty());
    coordinator_.receive(0, BatchDone{.on_gpu = true}, now_);
  }
  EXPECT_THAT(batch_sizes(), ElementsAre(1));

  Signature bucket = mebibytes(1);
  bucket.tensors.push_back(bucket.tensors[0]);
  submit_all("h", bucket);
  EXPECT_THAT(batch_sizes(), ElementsAre(1));
}

TEST_F(CoordinatorTest, ARingOfExchangesOnGpusGoesOutTogetherAfterTheCommunicatorIsOpened) {
  start();
  for (int rank = 0; rank < 3; ++rank) exchange_in_ring(rank);
  ASSERT_EQ(heard_.size(), 2);
  EXPECT_TRUE(std::get<GpuSetup>(heard_[0]).open);
  EXPECT_TRUE(last().runs_on_gpu());
  EXPECT_EQ(std::get<Batch>(heard_[1]).ops.size(), 2);
}

TEST_F(CoordinatorTest, AnExchangeWaitsOnlyBrieflyForALateRank) {
  start();
  for (int rank = 0; rank < 2; ++rank) exchange_in_ring(rank);
  EXPECT_EQ(coordinator_.deadline(), now_ + 5ms);
  coordinator_.release_due(now_ + 4ms);
  EXPECT_THAT(heard_, IsEmpty());
  coordinator_.release_due(now_ + 5ms);
  // Rank 2 has used no GPU yet, so the set can have no communicator.
  EXPECT_TRUE(last().signature.staged);
  EXPECT_THAT(batch_sizes(), ElementsAre(1));
  EXPECT_EQ(coordinator_.deadline(), TimePoint::max());
}

TEST_F(CoordinatorTest, SendsLeaveTheCommunicatorAloneOnceAMemberHasLeft) {
  start();
  for (int rank = 0; rank < 3; ++rank) exchange_in_ring(rank);
  coordinator_.receive(2, Leave{}, now_);
  submit(0, "m", end_on_gpu(HVDRUN_SEND, 1));
  submit(1, "m", end_on_gpu(HVDRUN_RECV, 0));
  EXPECT_TRUE(last().signature.staged);
}

TEST_F(CoordinatorTest, ABarrierFollowsWhatWasHeldForFusion) {
  start();
  for (const char* name : {"a", "b", "c"}) submit_all(name, floats(100));
  submit_all("barrier", {});
  EXPECT_EQ(last().signature.kind, HVDRUN_BARRIER);
  EXPECT_THAT(batch_sizes(), ElementsAre(1, 2, 1));
}

TEST_F(CoordinatorTest, EachKindOfDisagreementIsNamedWithItsRanks) {
  start();
  EXPECT_EQ(
      error_when_rank_2([](Signature& s) { s.tensors[0].dtype = HVDRUN_INT32; }),
      "t: the ranks disagree on the type: float32 from ranks 0-1 on a; int32 from rank 2 on b");
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.kind = HVDRUN_ALLGATHER; }),
              HasSubstr("operation: allreduce from ranks 0-1"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.reduction = HVDRUN_MAX; }),
              HasSubstr("Max from rank 2"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.prescale = 0.5; }),
              HasSubstr("prescale factor: 1 from"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.device = HVDRUN_CUDA; }),
              HasSubstr("GPU from rank 2"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.tensors.resize(2); }),
              HasSubstr("number of tensors"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.peer = 1; }, HVDRUN_BROADCAST),
              HasSubstr("root rank: 0 from"));
  EXPECT_THAT(
      error_when_rank_2([](Signature& s) { s.tensors[0].shape = {4, 1}; }, HVDRUN_ALLGATHER),
      HasSubstr("[4, 1] from rank 2"));
  EXPECT_THAT(error_when_rank_2([](Signature& s) { s.tensors[0].shape = {9}; }, HVDRUN_ALLGATHER),
              IsEmpty());
}

TEST_F(CoordinatorTest, StagedCopiesMeetGpuTensorsInBatchesOfTheirOwn) {
  start();
  Signature staged = floats(100);
  staged.staged = true;
  for (const char* name : {"a", "b", "c"}) {
    for (int rank = 0; rank < 3; ++rank)
      submit(rank, name, rank == 2 ? on_gpu(floats(100)) : staged);
  }
  EXPECT_TRUE(last().signature.staged);
  for (const char* name : {"d", "e"}) submit_all(name, staged);
  coordinator_.receive(0, BatchDone{}, now_);
  EXPECT_FALSE(last().signature.staged);
  EXPECT_THAT(batch_sizes(), ElementsAre(1, 1, 1, 2));

  submit(0, "f", staged);
  submit(1, "f", floats(100));
  submit(2, "f", on_gpu(floats(100)));
  EXPECT_THAT(last().error, HasSubstr("GPU from rank 2"));
}

TEST_F(CoordinatorTest, ASendAndAReceiveThatDifferAreBothTold) {
  start();
  Signature sent = floats(2, HVDRUN_SEND);
  sent.peer = 1;
  submit(0, "m", sent);
  submit(1, "m", floats(3, HVDRUN_RECV));
  EXPECT_EQ(last().error,
            "m: rank 0 on a sends float32 [2] on the CPU, but rank 1 on a expects float32 [3] on "
            "the CPU");
}

TEST_F(CoordinatorTest, RemovingASetFailsWhatWaitsInItAndFreesItsId) {
  start();
  const Signature add{.kind = HVDRUN_ADD_PROCESS_SET, .ranks = {1, 2}};
  submit_all("add", add);
  EXPECT_EQ(last().value, 1);
  submit_all("add", add);
  EXPECT_EQ(last().error, "ranks 1-2 already are process set 1");
  submit(1, "waits", floats(1), 1);
  heard_.clear();
  submit_all("remove", {.kind = HVDRUN_REMOVE_PROCESS_SET, .peer = 1});
  EXPECT_THAT(std::get<Batch>(heard_.front()).ops[0].error,
              HasSubstr("waits: process set 1 was removed"));
  submit_all("add", add);
  EXPECT_EQ(last().value, 1);
}

TEST_F(CoordinatorTest, WhatConcernsTheWholeJobIsRefusedWithinASet) {
  start();
  submit_all("add", {.kind = HVDRUN_ADD_PROCESS_SET, .ranks = {1, 2}});
  for (const auto kind : {HVDRUN_JOIN, HVDRUN_ADD_PROCESS_SET, HVDRUN_REMOVE_PROCESS_SET})
    EXPECT_THROW(submit(1, "x", {.kind = kind, .peer = 1}, 1), wire::Malformed) << kind;
}

TEST_F(CoordinatorTest, ASignatureThatDiffersFromItselfIsRefused) {
  start();
  for (const auto factor : {&Signature::prescale, &Signature::postscale}) {
    Signature signature = floats(1);
    signature.*factor = std::nan("");
    EXPECT_THROW(submit(0, "x", signature), wire::Malformed);
  }
}

TEST_F(CoordinatorTest, AnUnknownReductionOrDeviceIsRefused) {
  start();
  Signature signature = floats(1);
  signature.reduction = static_cast<decltype(signature.reduction)>(HVDRUN_PRODUCT + 1);
  EXPECT_THROW(submit(0, "reduction", signature), wire::Malformed);
  signature = floats(1);
  signature.device = static_cast<hvdrun_device>(HVDRUN_ROCM + 1);
  EXPECT_THROW(submit(0, "device", signature), wire::Malformed);
}

TEST_F(CoordinatorTest, AStallIsReportedOncePerPeriodAndEndsTheJobOnlyIfAskedTo) {
  start({.stall_shutdown = 100s});
  submit(0, "grad", floats(1));
  coordinator_.tick(now_ + 59s);
  EXPECT_THAT(warnings_, IsEmpty());
  coordinator_.tick(now_ + 60s);
  coordinator_.receive(0, Overdue{}, now_ + 98s);
  coordinator_.tick(now_ + 99s);
  EXPECT_THAT(warnings_,
              ElementsAre(HasSubstr("grad: submitted by rank 0 on a; missing ranks 1-2 on a, b")));
  ASSERT_THAT(heard_, ElementsAre(testing::VariantWith<Probe>(testing::_)));
  for (int rank = 0; rank < 3; ++rank) coordinator_.receive(rank, Report{.round = 1}, now_ + 99s);
  coordinator_.tick(now_ + 100s);
  EXPECT_THAT(std::get<Abort>(heard_.at(1)).cause.text, HasSubstr("stalled for over 100 s"));
}

TEST_F(CoordinatorTest, RanksThatPassOtherSetsToInitAreNamed) {
  for (int rank = 0; rank < 3; ++rank)
    coordinator_.receive(rank, Hello{{{0, rank == 2 ? 2 : 1}}}, now_);
  EXPECT_THAT(std::get<Start>(heard_.at(0)).error,
              HasSubstr("rank 2 on b passed other process sets"));
}

TEST(Roster, PositionsOnUnevenHostsAreHorovods) {
  const Roster roster{{"a", "b", "c"}, {0, 1, 1, 1, 2, 2}};
  const std::vector<std::array<int, 4>> expected{{0, 1, 0, 3}, {0, 3, 1, 3}, {1, 3, 0, 2},
                                                 {2, 3, 0, 1}, {0, 2, 2, 3}, {1, 2, 1, 2}};
  for (int rank = 0; rank < 6; ++rank) {
    const Position p = roster.position_of(rank);
    EXPECT_EQ((std::array{p.local_rank, p.local_size, p.cross_rank, p.cross_size}), expected[rank])
        << rank;
  }
}

}  // namespace
}  // namespace hvdrun::runtime
