#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include "same_call.h"

using namespace hvdrun::gpu::vendor;

HVDRUN_DEVICE_CALLS(CHECK_HIP)
HVDRUN_COMPILER_CALLS(CHECK_HIP)
HVDRUN_HIP_CALLS(CHECK)

static_assert(std::is_same_v<decltype(hipGetErrorString(hipSuccess)), const char*>);
static_assert(hipSuccess == 0 && HIPRTC_SUCCESS == 0);
static_assert(HIP_VERSION / 10'000'000 == HIP_VERSION_MAJOR);
static_assert(kNotReady == hipErrorNotReady);
static_assert(kCaptureModeRelaxed == hipStreamCaptureModeRelaxed);
static_assert(kStreamNonBlocking == hipStreamNonBlocking);
static_assert(kEventDisableTiming == hipEventDisableTiming);
static_assert(kPinnedPortable == hipHostMallocPortable);
static_assert(kHipMemcpyDefault == hipMemcpyDefault);

#define NAME_OF(function) EXPANDED(function)
constexpr HipPropertiesLayout kLayout = kHipPropertiesLayouts[HIP_VERSION_MAJOR >= 6 ? 0 : 1];
static_assert(std::string_view(kLayout.function) == NAME_OF(hipGetDeviceProperties));
static_assert(kLayout.size == sizeof(hipDeviceProp_t));
static_assert(kLayout.architecture_offset == offsetof(hipDeviceProp_t, gcnArchName));
