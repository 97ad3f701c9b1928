#pragma once

// The only file that tells CUDA from HIP. GPU(Malloc) is cudaMalloc or hipMalloc.

#if defined(HVDRUN_VENDOR_CUDA)

#include <cuda_runtime.h>
#include <dlfcn.h>

#define GPU(name) cuda##name

namespace hvdrun::gpu::vendor {

inline cudaError_t allocate_pinned(void** address, size_t bytes) {
  return cudaHostAlloc(address, bytes, cudaHostAllocPortable);
}
inline cudaError_t free_pinned(void* address) { return cudaFreeHost(address); }
inline cudaError_t device_of(cudaStream_t stream, int* device) {
  return cudaStreamGetDevice(stream, device);
}

/// Whether the thread has used a device. One that has not still reports device 0, and selecting
/// that "again" would create a context there, of hundreds of megabytes, in every rank.
inline bool thread_has_device() {
  static const auto current_context = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<int (*)(void**)>(driver ? dlsym(driver, "cuCtxGetCurrent") : nullptr);
  }();
  void* context = nullptr;
  return current_context == nullptr || (current_context(&context) == 0 && context != nullptr);
}

template <typename Argument>
cudaError_t launch(void (*kernel)(Argument), unsigned blocks, unsigned threads, Argument& argument,
                   cudaStream_t stream) {
  void* arguments[] = {&argument};
  return cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), arguments, 0, stream);
}

}  // namespace hvdrun::gpu::vendor

#elif defined(HVDRUN_VENDOR_HIP)

#include <hip/hip_runtime.h>

#define GPU(name) hip##name

namespace hvdrun::gpu::vendor {

inline hipError_t allocate_pinned(void** address, size_t bytes) {
  return hipHostMalloc(address, bytes, hipHostMallocPortable);
}
inline hipError_t free_pinned(void* address) { return hipHostFree(address); }
inline hipError_t device_of(hipStream_t stream, int* device) {
  *device = hipGetStreamDeviceId(stream);
  return hipSuccess;
}

inline bool thread_has_device() { return true; }

template <typename Argument>
hipError_t launch(void (*kernel)(Argument), unsigned blocks, unsigned threads, Argument& argument,
                  hipStream_t stream) {
  // Since ROCm 7 the last error is that of any earlier call on the thread, by any library.
  static_cast<void>(hipGetLastError());
  hipLaunchKernelGGL(kernel, dim3(blocks), dim3(threads), 0, stream, argument);
  return hipGetLastError();
}

}  // namespace hvdrun::gpu::vendor

#else
#error "Define HVDRUN_VENDOR_CUDA or HVDRUN_VENDOR_HIP"
#endif
