#pragma once

// Our own declarations of the vendors' functions and constants. Each function returns a status,
// where 0 is success. tests/gpu/vendor_headers/ checks them against the real headers.

#include <cstddef>

/// The functions that CUDA's driver API and HIP have in common, as X(our name, CUDA's, HIP's,
/// parameters). These variants, without "_ptsz", treat a null stream as the legacy default stream,
/// as the frameworks do.
#define HVDRUN_DEVICE_CALLS(X)                                                                     \
  X(current_device, cuCtxGetDevice, hipGetDevice, int*)                                            \
  X(device_handle, cuDeviceGet, hipDeviceGet, int*, int)                                           \
  X(pci_address, cuDeviceGetPCIBusId, hipDeviceGetPCIBusId, char*, int, int)                       \
  X(priority_range, cuCtxGetStreamPriorityRange, hipDeviceGetStreamPriorityRange, int*, int*)      \
  X(create_stream, cuStreamCreateWithPriority, hipStreamCreateWithPriority, void**, unsigned, int) \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, void**, unsigned)                        \
  X(record, cuEventRecord, hipEventRecord, void*, void*)                                           \
  X(wait, cuStreamWaitEvent, hipStreamWaitEvent, void*, void*, unsigned)                           \
  X(query, cuEventQuery, hipEventQuery, void*)                                                     \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,  \
    int*)                                                                                          \
  X(allocate, cuMemAlloc_v2, hipMalloc, void**, size_t)                                            \
  X(free, cuMemFree_v2, hipFree, void*)                                                            \
  X(allocate_pinned, cuMemHostAlloc, hipHostMalloc, void**, size_t, unsigned)                      \
  X(free_pinned, cuMemFreeHost, hipHostFree, void*)                                                \
  X(load_module, cuModuleLoadData, hipModuleLoadData, void**, const void*)                         \
  X(find_kernel, cuModuleGetFunction, hipModuleGetFunction, void**, void*, const char*)            \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, unsigned, void*, void**, void**)

/// The functions that NVRTC and hipRTC have in common, in the same form.
#define HVDRUN_COMPILER_CALLS(X)                                                            \
  X(create, nvrtcCreateProgram, hiprtcCreateProgram, void**, const char*, const char*, int, \
    const char**, const char**)                                                             \
  X(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, void**)                             \
  X(compile, nvrtcCompileProgram, hiprtcCompileProgram, void*, int, const char**)           \
  X(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void*, size_t*)              \
  X(log, nvrtcGetProgramLog, hiprtcGetProgramLog, void*, char*)                             \
  X(binary_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, void*, size_t*)                      \
  X(binary, nvrtcGetCUBIN, hiprtcGetCode, void*, char*)

/// The functions that only one vendor has, as X(name, parameters).
#define HVDRUN_CUDA_CALLS(X)               \
  X(cuInit, unsigned)                      \
  X(cuGetErrorString, int, const char**)   \
  X(cuDriverGetVersion, int*)              \
  X(cuDeviceGetAttribute, int*, int, int)  \
  X(cuDevicePrimaryCtxRetain, void**, int) \
  X(cuCtxGetCurrent, void**)               \
  X(cuCtxSetCurrent, void*)                \
  X(cuCtxPushCurrent_v2, void*)            \
  X(cuCtxPopCurrent_v2, void**)            \
  X(cuStreamGetCtx, void*, void**)         \
  X(cuMemcpyAsync, void*, const void*, size_t, void*)

#define HVDRUN_NVRTC_CALLS(X)        \
  X(nvrtcVersion, int*, int*)        \
  X(nvrtcGetNumSupportedArchs, int*) \
  X(nvrtcGetSupportedArchs, int*)    \
  X(nvrtcGetPTXSize, void*, size_t*) \
  X(nvrtcGetPTX, void*, char*)

/// hipGetStreamDeviceId returns the device or -1 instead of a status.
#define HVDRUN_HIP_CALLS(X)      \
  X(hipGetLastError)             \
  X(hipRuntimeGetVersion, int*)  \
  X(hipSetDevice, int)           \
  X(hipGetStreamDeviceId, void*) \
  X(hipMemcpyAsync, void*, const void*, size_t, int, void*)

// These macros declare function pointer members, in a struct whose first member is `const
// SharedLibrary& library`. HVDRUN_BIND_EITHER also needs a member `bool cuda`. The struct's
// initialisation throws Error if a function is missing.
#define HVDRUN_BIND_EITHER(name, cuda_name, hip_name, ...) \
  int (*name)(__VA_ARGS__) = library.require<int(__VA_ARGS__)>(cuda ? #cuda_name : #hip_name);
#define HVDRUN_BIND(name, ...) int (*name)(__VA_ARGS__) = library.require<int(__VA_ARGS__)>(#name);

namespace hvdrun::gpu::vendor {

// These are the same for both vendors.
constexpr int kNotReady = 600;
constexpr int kCaptureModeRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr unsigned kPinnedPortable = 1;

constexpr int kCudaCapabilityMajor = 75;
constexpr int kCudaCapabilityMinor = 76;

constexpr int kHipMemcpyDefault = 4;

/// The layout of hipDeviceProp_t depends on which variant of hipGetDeviceProperties fills it in.
struct HipPropertiesLayout {
  const char* function;
  size_t size;
  size_t architecture_offset;
};
/// For ROCm 6 and later, and for ROCm 5.
constexpr HipPropertiesLayout kHipPropertiesLayouts[] = {
    {"hipGetDevicePropertiesR0600", 1472, 1160}, {"hipGetDeviceProperties", 792, 396}};

}  // namespace hvdrun::gpu::vendor
