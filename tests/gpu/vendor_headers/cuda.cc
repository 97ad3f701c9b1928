#include <cuda.h>
#include <nvrtc.h>

#include "same_call.h"

using namespace hvdrun::gpu::vendor;

HVDRUN_DEVICE_CALLS(CHECK_CUDA)
HVDRUN_COMPILER_CALLS(CHECK_CUDA)
HVDRUN_CUDA_CALLS(CHECK)
HVDRUN_NVRTC_CALLS(CHECK)

static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0);
static_assert(kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kCaptureModeRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kPinnedPortable == CU_MEMHOSTALLOC_PORTABLE);
static_assert(kCudaCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCudaCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
