// A double of the CUDA and HIP runtimes. Each stream is a thread that runs late, and new memory is
// full of rubbish, so whoever does not wait for the right event reads wrong values.

#include <cuda_runtime.h>
#include <sys/mman.h>

#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "settings.h"

struct DoubleStream {
  int device = 0;
  std::deque<std::function<void()>> queue;
  uint64_t enqueued = 0;
  uint64_t finished = 0;
  std::condition_variable changed;
};

/// A place in a stream.
struct DoubleEvent {
  int device = 0;
  DoubleStream* stream = nullptr;
  uint64_t position = 0;
};

namespace {

struct State {
  std::mutex mutex;
  std::vector<DoubleStream*> streams;
  std::map<int, DoubleStream*> default_streams;
  std::map<void*, size_t> allocations;
  size_t device_bytes = 0;
  std::vector<DoubleEvent> jam;
  std::map<std::string, int> calls;
  std::map<std::string, std::pair<int, int>> injected;
  uint64_t releases = 0;
  std::condition_variable released;
  bool capturing = false;
  int refused_in_capture = 0;
};
// Never destroyed, since the streams' threads outlive main().
State& state = *new State;
thread_local int current_device = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

void await(const DoubleEvent& event) {
  if (event.stream == nullptr) return;
  std::unique_lock lock(state.mutex);
  event.stream->changed.wait(lock, [&] { return event.stream->finished >= event.position; });
}

cudaError_t enter(const char* name) {
  std::unique_lock lock(state.mutex);
  const std::vector<DoubleEvent> jam = state.jam;
  lock.unlock();
  for (const DoubleEvent& event : jam) await(event);
  return static_cast<cudaError_t>(double_call(name));
}

/// For the calls that CUDA holds to be unsafe during a capture.
cudaError_t enter_unsafe(const char* name) {
  if (const cudaError_t error = enter(name)) return error;
  const std::lock_guard lock(state.mutex);
  if (!state.capturing || capture_mode != cudaStreamCaptureModeGlobal) return cudaSuccess;
  ++state.refused_in_capture;
  return cudaErrorStreamCaptureUnsupported;
}

void serve(DoubleStream* stream) {
  std::unique_lock lock(state.mutex);
  for (;;) {
    stream->changed.wait(lock, [&] { return !stream->queue.empty(); });
    const auto work = std::move(stream->queue.front());
    stream->queue.pop_front();
    lock.unlock();
    work();
    lock.lock();
    ++stream->finished;
    stream->changed.notify_all();
  }
}

/// The callers of these two hold the mutex.
DoubleStream* new_stream() {
  DoubleStream* stream = state.streams.emplace_back(new DoubleStream{.device = current_device});
  std::thread(serve, stream).detach();
  return stream;
}

DoubleStream* resolve(cudaStream_t stream) {
  if (stream != nullptr) return stream;
  DoubleStream*& standard = state.default_streams[current_device];
  if (standard == nullptr) standard = new_stream();
  return standard;
}

void push(cudaStream_t handle, std::function<void()> work) {
  const std::lock_guard lock(state.mutex);
  DoubleStream* stream = resolve(handle);
  stream->queue.push_back(std::move(work));
  ++stream->enqueued;
  stream->changed.notify_all();
}

DoubleEvent end_of(cudaStream_t handle) {
  const std::lock_guard lock(state.mutex);
  DoubleStream* stream = resolve(handle);
  return {stream->device, stream, stream->enqueued};
}

cudaError_t allocate(const char* name, void** address, size_t bytes) {
  if (const cudaError_t error = enter_unsafe(name)) return error;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return cudaErrorMemoryAllocation;
  *address = std::memset(memory, 0x5a, bytes);
  const std::lock_guard lock(state.mutex);
  state.allocations[memory] = bytes;
  return cudaSuccess;
}

cudaError_t deallocate(const char* name, void* address) {
  if (const cudaError_t error = enter_unsafe(name)) return error;
  cudaDeviceSynchronize();
  const std::lock_guard lock(state.mutex);
  const auto entry = state.allocations.extract(address);
  return entry && munmap(address, entry.mapped()) == 0 ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace

int double_call(const char* name) {
  const std::lock_guard lock(state.mutex);
  ++state.calls[name];
  auto& [error, times] = state.injected[name];
  if (times == 0) return 0;
  --times;
  return error;
}

int double_call_count(const char* name) {
  const std::lock_guard lock(state.mutex);
  return state.calls[name];
}

void double_inject(const char* name, int error, int times) {
  const std::lock_guard lock(state.mutex);
  state.injected[name] = {error, times};
}

cudaError_t double_enqueue(const char* name, cudaStream_t stream, std::function<void()> work) {
  if (const cudaError_t error = enter(name)) return error;
  if (end_of(stream).device != current_device) return cudaErrorInvalidResourceHandle;
  static const std::chrono::microseconds delay(doubles::setting("DOUBLE_GPU_DELAY_US", 200));
  push(stream, [work = std::move(work)] {
    std::this_thread::sleep_for(delay);
    work();
  });
  return cudaSuccess;
}

cudaError_t double_stream_sleep(cudaStream_t stream, int milliseconds) {
  push(stream, [=] { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); });
  return cudaSuccess;
}

cudaError_t double_stream_hold(cudaStream_t stream) {
  std::unique_lock lock(state.mutex);
  const uint64_t releases = state.releases;
  lock.unlock();
  push(stream, [=] {
    std::unique_lock held(state.mutex);
    state.released.wait(held, [&] { return state.releases > releases; });
  });
  return cudaSuccess;
}

void double_release_streams() {
  const std::lock_guard lock(state.mutex);
  ++state.releases;
  state.released.notify_all();
}

void double_jam_driver() {
  const std::lock_guard lock(state.mutex);
  for (DoubleStream* stream : state.streams) {
    state.jam.push_back({stream->device, stream, stream->enqueued});
  }
}

size_t double_memory_in_use() {
  const std::lock_guard lock(state.mutex);
  return state.device_bytes;
}

int double_set_capturing(bool capturing) {
  const std::lock_guard lock(state.mutex);
  state.capturing = capturing;
  return state.refused_in_capture;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorStreamCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    default:
      return "invalid argument";
  }
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return enter(__func__);
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= doubles::setting("DOUBLE_GPU_COUNT", 8)) {
    return cudaErrorInvalidDevice;
  }
  current_device = device;
  return enter(__func__);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "0000:%02X:00.0", 0x1a + device);
  return enter(__func__);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 0;
  *highest = -5;
  return enter(__func__);
}

cudaError_t cudaDeviceSynchronize() {
  std::unique_lock lock(state.mutex);
  const std::vector<DoubleStream*> streams = state.streams;
  lock.unlock();
  for (DoubleStream* stream : streams) await(end_of(stream));
  return enter(__func__);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  if (const cudaError_t error = enter(__func__)) return error;
  const std::lock_guard lock(state.mutex);
  *stream = new_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  *device = end_of(stream).device;
  return enter(__func__);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  await(end_of(stream));
  return enter(__func__);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (const cudaError_t error = enter(__func__)) return error;
  std::unique_lock lock(state.mutex);
  const DoubleEvent as_recorded = *event;
  lock.unlock();
  push(stream, [=] { await(as_recorded); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  if (const cudaError_t error = enter(__func__)) return error;
  *event = new DoubleEvent{.device = current_device};
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (const cudaError_t error = enter(__func__)) return error;
  const DoubleEvent end = end_of(stream);
  const std::lock_guard lock(state.mutex);
  if (end.device != event->device) return cudaErrorInvalidResourceHandle;
  *event = end;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (const cudaError_t error = enter_unsafe(__func__)) return error;
  const std::lock_guard lock(state.mutex);
  const bool reached = event->stream == nullptr || event->stream->finished >= event->position;
  return reached ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  const size_t limit = static_cast<size_t>(doubles::setting("DOUBLE_GPU_MEMORY_MB", 4096)) << 20;
  if (double_memory_in_use() + bytes > limit) {
    enter(__func__);
    return cudaErrorMemoryAllocation;
  }
  if (const cudaError_t error = allocate(__func__, address, bytes)) return error;
  const std::lock_guard lock(state.mutex);
  state.device_bytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate(__func__, address, bytes);
}

cudaError_t cudaFree(void* address) {
  std::unique_lock lock(state.mutex);
  const size_t bytes = state.allocations.contains(address) ? state.allocations[address] : 0;
  lock.unlock();
  if (const cudaError_t error = deallocate(__func__, address)) return error;
  lock.lock();
  state.device_bytes -= bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) { return deallocate(__func__, address); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return double_enqueue(__func__, stream, [=] { std::memcpy(to, from, bytes); });
}
