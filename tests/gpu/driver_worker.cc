// Runs one scenario of test_driver.py on the product's Driver, and prints what it saw.
//
// Usage: driver_worker cuda|rocm SCENARIO [global:LIBRARY | local:LIBRARY]...
// The libraries are loaded first, as a framework would have loaded them.

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "runtime/gpu/driver/load_driver.h"
#include "runtime/gpu/trace_range.h"

namespace hvdrun::gpu {
namespace {

constexpr int kDevice = 3;

void must(DriverError failure) {
  if (failure != nullptr) throw Error(failure);
}

/// A stream that the framework has made, on a thread of its own.
cudaStream_t frameworks_stream(int device) {
  cudaStream_t stream = nullptr;
  std::thread([&] {
    cudaSetDevice(device);
    cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
  }).join();
  return stream;
}

void finish(Driver& driver, StreamHandle stream) {
  EventHandle event = nullptr;
  must(driver.create_event(&event));
  must(driver.record(event, stream));
  for (bool reached = false; !reached; std::this_thread::yield()) {
    must(driver.query(event, &reached));
  }
}

int loads() { return double_call_count("loadModule") + double_call_count("loadKernel"); }

/// Moves a value without a kernel, and then scales it with one.
void compute(hvdrun_device kind) {
  Driver& driver = load_driver(kind);
  int previous = 0;
  must(driver.select(kDevice, &previous));
  const DriverError failure = driver.load_kernels();
  const int loads_at_start = loads();

  StreamHandle stream = frameworks_stream(kDevice);
  const float input = 3;
  void* on_device = nullptr;
  void* pinned = nullptr;
  must(driver.allocate(Memory::kDevice, sizeof input, &on_device));
  must(driver.allocate(Memory::kPinnedHost, sizeof input, &pinned));
  must(driver.transfer(on_device, &input, sizeof input, stream));
  must(driver.transfer(pinned, on_device, sizeof input, stream));
  finish(driver, stream);
  std::printf("moved %g\n", *static_cast<float*>(pinned));

  HVDRUN_CHECK(driver.load_kernels() == failure);
  must(failure);
  const Segment value{on_device, on_device, 1};
  const Segment bytes{on_device, pinned, sizeof input};
  must(driver.convert(&value, 1, {Scalar::kFloat32, Scalar::kFloat32, 5, 2}, stream));
  must(driver.copy(&bytes, 1, stream));
  finish(driver, stream);
  std::printf("scaled %g with %d late loads\n", *static_cast<float*>(pinned),
              loads() - loads_at_start);
}

void contexts(hvdrun_device kind) {
  Driver& driver = load_driver(kind);
  int device = -1;
  must(driver.device_of(frameworks_stream(5), &device));
  std::printf("stream on %d, %s\n", device, *double_current_context() ? "bound" : "unbound");

  // Each device has its own kernels and default streams.
  for (const int index : {kDevice, 5}) {
    int previous = 0;
    must(driver.select(index, &previous));
    must(driver.load_kernels());
    for (const uintptr_t special : {0, 1, 2}) {
      auto* stream = reinterpret_cast<StreamHandle>(special);  // NOLINT(performance-no-int-to-ptr)
      const Segment zero{nullptr, &device, sizeof device};
      must(driver.copy(&zero, 1, stream));
      finish(driver, stream);
      must(driver.device_of(stream, &device));
      HVDRUN_CHECK(device == index);
    }
    if (previous >= 0) must(driver.select(previous, &previous));
  }
  std::printf("contexts:");
  for (int index = 0; index < 8; ++index) {
    if (double_has_context(index)) std::printf(" %d", index);
  }
  std::puts("");
}

/// The program has a context that is not the device's primary one.
void own_context(hvdrun_device kind) {
  Driver& driver = load_driver(kind);
  DoubleContext own{6};
  *double_current_context() = &own;
  int previous = 0;
  must(driver.select(kDevice, &previous));
  must(driver.select(previous, &previous));
  std::puts(*double_current_context() == &own && !double_has_context(6) ? "restored" : "lost");
}

void errors(hvdrun_device kind) {
  Driver& driver = load_driver(kind);
  int previous = 0;
  std::puts(driver.select(99, &previous));
  must(driver.select(kDevice, &previous));
  EventHandle event = nullptr;
  must(driver.create_event(&event));
  std::puts(driver.record(event, frameworks_stream(5)));
  void* memory = nullptr;
  std::puts(driver.allocate(Memory::kDevice, size_t{1} << 40, &memory));
  if (auto* last_error = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "hipGetLastError"))) {
    std::printf("left for the framework: %d\n", last_error());
  }
}

void ranges(hvdrun_device kind) {
  std::puts(TraceRange::wanted(kind) ? "wanted" : "not wanted");
  const TraceRange outer(kind, "allreduce");
  const TraceRange inner(kind, "pack");
}

}  // namespace
}  // namespace hvdrun::gpu

int main(int count, char** words) try {
  using namespace hvdrun::gpu;
  const std::vector<std::string> arguments(words + 1, words + count);
  for (size_t index = 2; index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    const int scope = word.starts_with("global:") ? RTLD_GLOBAL : RTLD_LOCAL;
    if (dlopen(&word[word.find(':') + 1], RTLD_LAZY | scope) == nullptr) must(dlerror());
  }
  hvdrun::configure_log(hvdrun::LogLevel::kDebug, false);
  const std::map<std::string, void (*)(hvdrun_device)> scenarios = {{"compute", compute},
                                                                    {"contexts", contexts},
                                                                    {"own_context", own_context},
                                                                    {"errors", errors},
                                                                    {"ranges", ranges}};
  scenarios.at(arguments.at(1))(arguments[0] == "cuda" ? HVDRUN_CUDA : HVDRUN_ROCM);
  return 0;
} catch (const std::exception& error) {
  std::printf("failed: %s\n", error.what());
  return 0;
}
