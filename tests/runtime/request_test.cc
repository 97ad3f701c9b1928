#include "runtime/ops/request.h"

#include <gmock/gmock.h>

namespace hvdrun::runtime {
namespace {

using testing::HasSubstr;

/// Why rank 0 of 3 refuses an operation on a tensor of `shape`.
std::string refusal(hvdrun_op_kind kind, const Shape& shape,
                    const std::function<void(hvdrun_op&, hvdrun_tensor&)>& change) {
  const float data = 0;
  hvdrun_tensor tensor{&data, nullptr, shape.data(), static_cast<int32_t>(shape.size()),
                       HVDRUN_FLOAT32};
  hvdrun_op op = hvdrun_op_defaults(kind);
  op.name = "t";
  op.tensors = &tensor;
  op.tensor_count = 1;
  if (change) change(op, tensor);
  try {
    Request(op).check_against({0, 1, 2}, 0, 3);
  } catch (const StatusError& error) {
    return error.what();
  }
  return "accepted";
}

std::string refusal_of_splits(const Shape& splits) {
  return refusal(HVDRUN_ALLTOALL, {4}, [&](hvdrun_op& op, hvdrun_tensor&) {
    op.splits = splits.data();
    op.split_count = static_cast<int32_t>(splits.size());
  });
}

TEST(Request, SplitsMustFitTheRanksAndTheRows) {
  EXPECT_EQ(refusal(HVDRUN_ALLTOALL, {4}, {}),
            "t: 4 rows do not split evenly among 3 ranks; pass splits");
  EXPECT_EQ(refusal_of_splits({1, 1}), "t: splits has 2 entries for 3 ranks");
  EXPECT_THAT(refusal_of_splits({1, -1, 1}), HasSubstr("negative"));
  EXPECT_THAT(refusal_of_splits({2, INT64_MAX, 1}), HasSubstr("more than the 4 rows"));
  EXPECT_EQ(refusal_of_splits({1, 0, 1}), "accepted");
}

TEST(Request, ImpossibleTensorsAreRefused) {
  EXPECT_THAT(refusal(HVDRUN_ALLREDUCE, {-1}, {}), HasSubstr("not a possible shape"));
  EXPECT_THAT(refusal(HVDRUN_ALLREDUCE, {INT64_MAX, 2}, {}), HasSubstr("not a possible shape"));
  EXPECT_THAT(refusal(HVDRUN_REDUCESCATTER, {}, {}), HasSubstr("scalar"));
  EXPECT_THAT(
      refusal(HVDRUN_ALLREDUCE, {1}, [](hvdrun_op&, hvdrun_tensor& t) { t.input = nullptr; }),
      HasSubstr("NULL"));
}

TEST(Request, UndefinedReductionsAndForeignRootsAreRefused) {
  EXPECT_THAT(
      refusal(HVDRUN_ALLREDUCE, {1}, [](hvdrun_op&, hvdrun_tensor& t) { t.dtype = HVDRUN_BOOL; }),
      HasSubstr("bool cannot be averaged"));
  EXPECT_THAT(refusal(HVDRUN_ALLREDUCE, {1},
                      [](hvdrun_op& op, hvdrun_tensor& t) {
                        op.reduction = HVDRUN_ADASUM;
                        t.dtype = HVDRUN_INT32;
                      }),
              HasSubstr("Adasum is not defined for int32"));
  EXPECT_EQ(refusal(HVDRUN_BROADCAST, {1}, [](hvdrun_op& op, hvdrun_tensor&) { op.peer = 3; }),
            "t: root rank 3 is not among ranks 0-2");
}

}  // namespace
}  // namespace hvdrun::runtime
