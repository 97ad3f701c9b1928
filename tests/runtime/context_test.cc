// Contexts through the exported API, with a thread for each rank.

#include <gmock/gmock.h>
#include <hvdrun/contexts.h>

#include <barrier>
#include <functional>
#include <set>
#include <thread>

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kRanks = 3;

/// One operation on floats, with an output of its own.
struct Operation {
  Operation(hvdrun_op_kind kind, const char* name, std::vector<int64_t> dimensions, float value = 1)
      : op(hvdrun_op_defaults(kind)), shape(std::move(dimensions)) {
    size_t count = 1;
    for (const int64_t dimension : shape) count *= dimension;
    input.assign(count, value);
    output.assign(kind == HVDRUN_ALLGATHER ? count * kRanks : count, -1);
    op.name = name;
    op.reduction = HVDRUN_SUM;
  }

  hvdrun_status run(hvdrun_context context) {
    const hvdrun_tensor tensor{input.data(), output.data(), shape.data(),
                               static_cast<int32_t>(shape.size()), HVDRUN_FLOAT32};
    hvdrun_op whole = op;
    whole.tensors = &tensor;
    whole.tensor_count = 1;
    hvdrun_handle handle = nullptr;
    const hvdrun_status status = hvdrun_context_run(context, &whole, &call, -1, &handle);
    if (status == HVDRUN_OK) result = hvdrun_result_value(handle);
    hvdrun_release(handle);
    return status;
  }

  hvdrun_op op;
  hvdrun_call call{.struct_size = sizeof call};
  std::vector<int64_t> shape;
  std::vector<float> input;
  std::vector<float> output;
  int32_t result = -1;
};

class Contexts : public testing::Test {
 protected:
  void SetUp() override {
    ::clearenv();
    ::setenv("HVDRUN_RECORD_DIR", "/nonexistent", 1);
  }

  void on_each_rank(const std::function<void(int rank, hvdrun_context)>& body) {
    std::vector<std::jthread> threads;
    threads.reserve(kRanks);
    for (int rank = 0; rank < kRanks; ++rank) {
      threads.emplace_back([&, rank] {
        const hvdrun_context_options options{.struct_size = sizeof options,
                                             .rank = rank,
                                             .size = kRanks,
                                             .meet = meet,
                                             .user = this};
        hvdrun_context context = nullptr;
        ASSERT_EQ(hvdrun_context_open(&options, &context), HVDRUN_OK) << hvdrun_last_error();
        body(rank, context);
        EXPECT_EQ(hvdrun_context_leave(context, 0, -1), HVDRUN_OK);
        hvdrun_context_free(context);
      });
    }
  }

  static int meet(void* user, hvdrun_bytes* invitation) {
    auto& test = *static_cast<Contexts*>(user);
    if (invitation->size > 0) test.invitation_.assign(invitation->data, invitation->size);
    test.all_.arrive_and_wait();
    *invitation = {test.invitation_.data(), test.invitation_.size()};
    return 0;
  }

  static int32_t find_set(hvdrun_context context, const std::vector<int32_t>& ranks) {
    Operation find(HVDRUN_FIND_PROCESS_SET, nullptr, {});
    find.op.ranks = {ranks.data(), static_cast<int32_t>(ranks.size())};
    EXPECT_EQ(find.run(context), HVDRUN_OK) << hvdrun_last_error();
    return find.result;
  }

  std::barrier<> all_{kRanks};
  std::string invitation_;
};

TEST_F(Contexts, AnAllgatherAndAnAlltoallFillTheCallersOutput) {
  on_each_rank([](int rank, hvdrun_context context) {
    Operation gather(HVDRUN_ALLGATHER, "gather", {}, static_cast<float>(rank));
    EXPECT_EQ(gather.run(context), HVDRUN_OK);
    EXPECT_THAT(gather.output, ElementsAre(0, 1, 2));

    const std::array<int64_t, kRanks> ones{1, 1, 1};
    Operation swap(HVDRUN_ALLTOALL, "swap", {kRanks}, static_cast<float>(rank));
    EXPECT_EQ(swap.run(context), HVDRUN_INVALID_ARGUMENT);
    swap.op.splits = swap.call.receive_splits = ones.data();
    swap.op.split_count = kRanks;
    EXPECT_EQ(swap.run(context), HVDRUN_OK);
    EXPECT_THAT(swap.output, ElementsAre(0, 1, 2));
  });
}

TEST_F(Contexts, AFlatTensorDoesNotHideThatTheOthersDiffer) {
  on_each_rank([](int rank, hvdrun_context context) {
    const std::vector<int64_t> shapes[] = {{6}, {2, 1, 3}, {3, 2}};
    EXPECT_EQ(Operation(HVDRUN_ALLREDUCE, "a", shapes[rank]).run(context), HVDRUN_MISMATCH);
    Operation sum(HVDRUN_ALLREDUCE, "b", shapes[rank % 2]);
    EXPECT_EQ(sum.run(context), HVDRUN_OK);
    EXPECT_THAT(sum.output, Each(3));
  });
}

TEST_F(Contexts, ATimeoutFailsOnTheLateRankTooAndOnlyOnce) {
  on_each_rank([&](int rank, hvdrun_context context) {
    Operation sum(HVDRUN_ALLREDUCE, "sum", {1});
    sum.call.timeout_ms = 20;
    for (int turn = 0; turn < kRanks; ++turn) {
      if (turn == rank) {
        EXPECT_EQ(sum.run(context), HVDRUN_ABORTED);
        EXPECT_THAT(hvdrun_last_error(),
                    HasSubstr("timed out after 0.02 s, waiting for ranks 1-2"));
      }
      all_.arrive_and_wait();
    }
    sum.call.timeout_ms = 0;
    EXPECT_EQ(sum.run(context), HVDRUN_OK);
  });
}

TEST_F(Contexts, MembersFindASetAfterRankZeroHasLeft) {
  on_each_rank([&](int rank, hvdrun_context context) {
    if (rank == 0) {
      EXPECT_EQ(hvdrun_context_leave(context, 0, -1), HVDRUN_OK);
    }
    all_.arrive_and_wait();
    if (rank == 0) return;
    Operation sum(HVDRUN_ALLREDUCE, "sum", {5000});
    sum.op.process_set = find_set(context, {0, rank});
    EXPECT_EQ(sum.run(context), HVDRUN_ABORTED);
    sum.op.process_set = find_set(context, {1, 2});
    EXPECT_EQ(sum.run(context), HVDRUN_OK);
    EXPECT_THAT(sum.output, Each(2));
  });
}

TEST_F(Contexts, AReceiveFromAnyRankTellsItsSourceAndFailsOnceAllHaveLeft) {
  on_each_rank([](int rank, hvdrun_context context) {
    if (rank != 1) {
      Operation send(HVDRUN_SEND, "tag", {5000}, static_cast<float>(rank));
      send.op.peer = 1;
      EXPECT_EQ(send.run(context), HVDRUN_OK);
      return;
    }
    std::set<int32_t> sources;
    for (int turn = 0; turn < 2; ++turn) {
      Operation receive(HVDRUN_RECV, "tag", {5000});
      receive.call.any_source = 1;
      EXPECT_EQ(receive.run(context), HVDRUN_OK);
      EXPECT_THAT(receive.output, Each(receive.result));
      sources.insert(receive.result);
    }
    EXPECT_THAT(sources, ElementsAre(0, 2));
    // The first may be waiting when the senders leave, and the second comes after that.
    for (int turn = 0; turn < 2; ++turn) {
      Operation receive(HVDRUN_RECV, "tag", {1});
      receive.call.any_source = 1;
      EXPECT_EQ(receive.run(context), HVDRUN_ABORTED);
    }
  });
}

TEST_F(Contexts, AnAbortEndsTheWaitsOfTheOtherRanks) {
  on_each_rank([](int rank, hvdrun_context context) {
    EXPECT_EQ(Operation(HVDRUN_JOIN, nullptr, {}).run(context), HVDRUN_UNSUPPORTED);
    if (rank == 2) hvdrun_context_abort(context);
    EXPECT_EQ(Operation(HVDRUN_BARRIER, "never", {}).run(context), HVDRUN_ABORTED);
  });
}

}  // namespace
