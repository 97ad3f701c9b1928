#pragma once

// Stands in for CUDA's header, so that a host compiler builds the GPU plug-in against the double
// in device_runtime.cc.

#include <cstddef>
#include <functional>

#define __device__  // NOLINT(bugprone-reserved-identifier)
#define __global__  // NOLINT(bugprone-reserved-identifier)

struct dim3 {
  constexpr explicit dim3(unsigned size = 0) : x(size) {}
  unsigned x;
};
inline thread_local dim3 blockIdx;
inline thread_local dim3 threadIdx;

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidDevice = 101,
  cudaErrorInvalidResourceHandle = 400,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
  cudaErrorStreamCaptureUnsupported = 900
};
enum cudaMemcpyKind { cudaMemcpyDefault = 4 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal = 0, cudaStreamCaptureModeRelaxed = 2 };
constexpr unsigned cudaHostAllocPortable = 1;
constexpr unsigned cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct DoubleStream*;
using cudaEvent_t = struct DoubleEvent*;

#pragma GCC visibility push(default)
extern "C" {

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device);
cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority);
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaMalloc(void** address, size_t bytes);
cudaError_t cudaFree(void* address);
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void* address);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

// The rest are the double's own.

/// Adds work to a stream, as the call `name`.
cudaError_t double_enqueue(const char* name, cudaStream_t stream, std::function<void()> work);
/// Later work in the stream waits this long, as if a kernel were running.
cudaError_t double_stream_sleep(cudaStream_t stream, int milliseconds);
/// Later work in the stream waits for double_release_streams().
cudaError_t double_stream_hold(cudaStream_t stream);
void double_release_streams();
/// As if a thread were capturing a graph in the global mode, or had stopped. Returns how many calls
/// have been refused for that.
int double_set_capturing(bool capturing);
/// From now on each counted call waits for the work that is in the streams now, as when another
/// thread holds the driver's lock in cudaFree or while it loads a module.
void double_jam_driver();
/// The bytes of device memory in use. DOUBLE_GPU_MEMORY_MB limits them.
size_t double_memory_in_use();
/// Counts a call of `name` and returns the error injected for it, or 0.
int double_call(const char* name);
int double_call_count(const char* name);
/// Makes the next `times` calls of `name` fail. NCCL's double obeys this too.
void double_inject(const char* name, int error, int times);
}
#pragma GCC visibility pop

template <typename Argument>
cudaError_t cudaLaunchKernel(void (*kernel)(Argument), dim3 blocks, dim3 threads, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  if (blocks.x == 0 || threads.x == 0 || threads.x > 1024) return cudaErrorInvalidValue;
  const Argument argument = *static_cast<Argument*>(arguments[0]);
  return double_enqueue("cudaLaunchKernel", stream, [=] {
    for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads.x; ++threadIdx.x) kernel(argument);
    }
  });
}
