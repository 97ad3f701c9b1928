// The parts of the C API's GPU side that Python does not use, in a job of one.

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "hvdrun/hvdrun.h"

namespace {

class GpuApi : public testing::Test {
 protected:
  void SetUp() override {
    setenv("HVDRUN_CUDA_LIBRARY", DOUBLE_CUDA, 1);
    setenv("HVDRUN_NVRTC_LIBRARY", DOUBLE_NVRTC, 1);
    ASSERT_EQ(hvdrun_init(nullptr), HVDRUN_OK) << hvdrun_last_error();
    op.device = HVDRUN_CUDA;
    op.tensors = &tensor;
    op.tensor_count = 1;
    op.user = this;
  }
  void TearDown() override {
    hvdrun_release(handle);
    hvdrun_shutdown();
  }

  const int32_t input[2] = {3, 4};
  const int32_t zeros[2] = {};
  int32_t output[2] = {};
  const int64_t shape[1] = {2};
  hvdrun_tensor tensor{input, nullptr, shape, 1, HVDRUN_INT32};
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLGATHER);
  hvdrun_handle handle = nullptr;

  static void* memory_still_in_use(void* user, int32_t, const int64_t*, int32_t) {
    auto& self = *static_cast<GpuApi*>(user);
    double_stream_sleep(nullptr, 100);
    cudaMemcpyAsync(self.output, self.zeros, sizeof self.zeros, cudaMemcpyDefault, nullptr);
    return self.output;
  }
};

TEST_F(GpuApi, DeviceWaitOutlastsDone) {
  double_stream_hold(nullptr);
  ASSERT_EQ(hvdrun_run(&op, -1, &handle), HVDRUN_OK) << hvdrun_last_error();
  EXPECT_EQ(hvdrun_device_wait(handle, 20), HVDRUN_PENDING);
  double_release_streams();
  ASSERT_EQ(hvdrun_device_wait(handle, -1), HVDRUN_OK);
  hvdrun_tensor result{};
  ASSERT_EQ(hvdrun_result(handle, 0, &result), HVDRUN_OK);
  EXPECT_EQ(static_cast<const int32_t*>(result.output)[1], 4);
}

TEST_F(GpuApi, AllocatedMemoryIsWrittenAfterItsLastUseInTheStream) {
  op.allocate = memory_still_in_use;
  ASSERT_EQ(hvdrun_run(&op, -1, &handle), HVDRUN_OK) << hvdrun_last_error();
  ASSERT_EQ(hvdrun_stream_wait(handle, nullptr), HVDRUN_OK);
  cudaStreamSynchronize(nullptr);
  EXPECT_THAT(output, testing::ElementsAre(3, 4));
}

TEST_F(GpuApi, ARefusedAllocationFailsJustThatOperation) {
  op.allocate = [](void*, int32_t, const int64_t*, int32_t) -> void* { return nullptr; };
  EXPECT_EQ(hvdrun_run(&op, -1, &handle), HVDRUN_INVALID_ARGUMENT);
  EXPECT_EQ(hvdrun_device_wait(handle, -1), HVDRUN_INVALID_ARGUMENT);
  hvdrun_release(handle);
  op.allocate = nullptr;
  ASSERT_EQ(hvdrun_run(&op, -1, &handle), HVDRUN_OK);
  EXPECT_EQ(hvdrun_device_wait(handle, -1), HVDRUN_OK);
}

TEST_F(GpuApi, CopyFollowsTheStreamAndEndsBeforeItReturns) {
  memory_still_in_use(this, 0, nullptr, 0);
  ASSERT_EQ(hvdrun_copy(HVDRUN_CUDA, 0, nullptr, output, input, sizeof input), HVDRUN_OK);
  EXPECT_THAT(output, testing::ElementsAre(3, 4));
  cudaStreamSynchronize(nullptr);
  EXPECT_THAT(output, testing::ElementsAre(3, 4));
}

TEST_F(GpuApi, EveryBuildServesBothVendors) {
  for (const auto property : {HVDRUN_CUDA_BUILT, HVDRUN_ROCM_BUILT}) {
    int32_t built = -1;
    ASSERT_EQ(hvdrun_get(property, &built), HVDRUN_OK);
    EXPECT_EQ(built, 1);
  }
}

}  // namespace
