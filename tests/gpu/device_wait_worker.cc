// The NCCL kernel of rank 0 ends on a fault. It prints what hvdrun_device_wait then says, which it
// asks before the watchdog's next turn.

#include <cuda_runtime.h>
#include <hvdrun/hvdrun.h>

#include <cstdio>

int main() {
  int32_t rank = 0;
  if (hvdrun_init(nullptr) != HVDRUN_OK || hvdrun_get(HVDRUN_RANK, &rank) != HVDRUN_OK) return 2;
  float value = 1;
  const hvdrun_tensor tensor{.input = &value, .output = &value, .dtype = HVDRUN_FLOAT32};
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLREDUCE);
  op.tensors = &tensor;
  op.tensor_count = 1;
  op.device = HVDRUN_CUDA;
  op.device_index = rank;
  hvdrun_handle handle = nullptr;
  if (rank == 0) double_stream_hold(nullptr);
  const bool launched = hvdrun_run(&op, -1, &handle) == HVDRUN_OK;
  if (rank == 0) {
    if (!launched) return 3;
    double_inject("ncclCommGetAsyncError", 6, 1000);
    double_release_streams();
  }
  const hvdrun_status status = hvdrun_device_wait(handle, -1);
  std::puts(status == HVDRUN_OK ? "finished" : hvdrun_last_error());
  hvdrun_release(handle);
}
