#pragma once

// Stands in for HIP's header. The same double serves both vendors.

#include <cuda_runtime.h>

#include <utility>

#define hipHostFree cudaFreeHost
#define hipHostMalloc cudaHostAlloc
#define hipHostMallocPortable cudaHostAllocPortable
#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipDeviceGetStreamPriorityRange cudaDeviceGetStreamPriorityRange
#define hipErrorNotReady cudaErrorNotReady
#define hipError_t cudaError_t
#define hipEventCreateWithFlags cudaEventCreateWithFlags
#define hipEventDisableTiming cudaEventDisableTiming
#define hipEventQuery cudaEventQuery
#define hipEventRecord cudaEventRecord
#define hipEvent_t cudaEvent_t
#define hipFree cudaFree
#define hipGetDevice cudaGetDevice
#define hipGetErrorString cudaGetErrorString
#define hipMalloc cudaMalloc
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDefault cudaMemcpyDefault
#define hipSetDevice cudaSetDevice
#define hipStreamCaptureMode cudaStreamCaptureMode
#define hipStreamCaptureModeRelaxed cudaStreamCaptureModeRelaxed
#define hipStreamCreateWithPriority cudaStreamCreateWithPriority
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
#define hipThreadExchangeStreamCaptureMode cudaThreadExchangeStreamCaptureMode

// As in ROCm 7, an error stays until it is read, and another library has left one.
inline thread_local hipError_t hip_launch_error = cudaErrorInvalidValue;

inline int hipGetStreamDeviceId(hipStream_t stream) {
  int device = 0;
  cudaStreamGetDevice(stream, &device);
  return device;
}

inline hipError_t hipGetLastError() { return std::exchange(hip_launch_error, hipSuccess); }

template <typename Argument>
void hipLaunchKernelGGL(void (*kernel)(Argument), dim3 blocks, dim3 threads, size_t shared_bytes,
                        hipStream_t stream, Argument argument) {
  void* arguments[] = {&argument};
  const hipError_t error =
      cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
  if (error != hipSuccess) hip_launch_error = error;
}
