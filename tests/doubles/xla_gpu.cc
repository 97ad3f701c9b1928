// Makes XLA's CPU back end pose as its GPU one, so that a real framework drives the handlers for
// CUDA and ROCm. They get a stream of the runtime's double, in which alone the inputs are ready.

#include <cuda_runtime.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "python/xla/xla_ffi.h"

namespace ffi = hvdrun::xla::ffi;

namespace {

struct Pose {
  ffi::Handler* start;
  ffi::Handler* done;
  ffi::Handler* count;
  ffi::Handler* call_python;
  int device;
  cudaStream_t stream;
} pose;

std::atomic<int> starts_until_hold = -1;

/// The work that comes before a collective in the framework's stream.
void compute() {
  double_stream_sleep(pose.stream, 2);
  if (starts_until_hold-- == 0) double_stream_hold(pose.stream);
}

size_t element_bytes(ffi::DataType type) {
  using enum ffi::DataType;
  if (type == kPred || type == kS8 || type == kU8) return 1;
  if (type == kS16 || type == kU16 || type == kF16 || type == kBF16) return 2;
  if (type == kS32 || type == kU32 || type == kF32) return 4;
  return type == kC128 ? 16 : 8;
}

/// Fills the buffer with rubbish, until the stream puts its contents back.
void make_late(const ffi::Buffer& buffer) {
  size_t bytes = element_bytes(buffer.dtype);
  for (int64_t i = 0; i < buffer.rank; ++i) bytes *= buffer.dims[i];
  if (bytes == 0) return;
  auto* data = static_cast<char*>(buffer.data);
  std::vector<char> contents(data, data + bytes);
  std::memset(data, 0x5a, bytes);
  double_enqueue("xla", pose.stream, [data, contents = std::move(contents)] {
    std::memcpy(data, contents.data(), contents.size());
  });
}

struct DeviceOrdinalArgs {
  size_t struct_size;
  ffi::Extension* extension_start;
  ffi::Context* ctx;
  int32_t device_ordinal;
};

/// XLA's table of functions, as far as the one that numbers the device.
struct GpuApi {
  ffi::Api api;
  void* unused[12];
  ffi::Error* (*get_device_ordinal)(DeviceOrdinalArgs*);
};

ffi::Error* call_with_stream(ffi::Handler* handler, ffi::CallFrame* frame) {
  GpuApi table{.api = *frame->api};
  table.api.struct_size = sizeof table;
  table.api.get_stream = [](ffi::StreamArgs* args) -> ffi::Error* {
    args->stream = pose.stream;
    return nullptr;
  };
  // XLA gives the logical number, which is 0 for a framework's only GPU, whichever that is.
  table.get_device_ordinal = [](DeviceOrdinalArgs* args) -> ffi::Error* {
    args->device_ordinal = 0;
    return nullptr;
  };
  ffi::CallFrame on_gpu = *frame;
  on_gpu.api = &table.api;
  return handler(&on_gpu);
}

bool is_metadata_query(const ffi::CallFrame& frame) {
  return frame.extension_start != nullptr && frame.extension_start->type == ffi::kMetadataExtension;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void double_xla_pose(ffi::Handler* start, ffi::Handler* done, int device, cudaStream_t stream) {
  pose = {.start = start, .done = done, .device = device, .stream = stream};
}

/// The handlers of python/host_calls, which only JAX uses.
void double_xla_pose_host_calls(ffi::Handler* count, ffi::Handler* call_python) {
  pose.count = count;
  pose.call_python = call_python;
}

/// Lets this many collectives pass, and holds the stream in front of the next.
void double_xla_hold_after(int starts) { starts_until_hold = starts; }

/// For TensorFlow's uncompiled kernels, each of which asks once.
void* double_tensorflow_stream(void* /*context*/) {
  compute();
  return pose.stream;
}

ffi::Error* double_xla_count(ffi::CallFrame* frame) {
  return is_metadata_query(*frame) ? pose.count(frame) : call_with_stream(pose.count, frame);
}

ffi::Error* double_xla_call_python(ffi::CallFrame* frame) {
  if (is_metadata_query(*frame)) return pose.call_python(frame);
  return call_with_stream(pose.call_python, frame);
}

ffi::Error* double_xla_start(ffi::CallFrame* frame) {
  if (is_metadata_query(*frame)) return pose.start(frame);
  double_call("xla_start");
  cudaSetDevice(pose.device);
  compute();
  // After the token and the ticket come the inputs, which are this call's own, and the results.
  for (int64_t i = 0; i < (frame->rets.size - 2) / 2; ++i) make_late(*frame->rets.buffers[2 + i]);
  ffi::Error* error = call_with_stream(pose.start, frame);
  if (error != nullptr) cudaStreamSynchronize(pose.stream);
  return error;
}

ffi::Error* double_xla_done(ffi::CallFrame* frame) {
  if (is_metadata_query(*frame)) return pose.done(frame);
  ffi::Error* error = call_with_stream(pose.done, frame);
  // What follows runs on the host. Like a kernel, it waits for this stream and for no other.
  cudaStreamSynchronize(pose.stream);
  return error;
}

/// For TensorFlow, which has no Python function for this.
bool double_xla_register(const ffi::Api* api, const char* name, ffi::Handler* handler) {
  ffi::RegisterArgs args{
      .name = {name, std::strlen(name)}, .platform = {"Host", 4}, .execute = handler};
  return api->register_handler(&args) == nullptr;
}
}
#pragma GCC visibility pop
