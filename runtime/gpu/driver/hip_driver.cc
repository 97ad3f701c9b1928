// The Driver over the HIP runtime that the framework has loaded. Another copy of HIP would know
// none of the framework's streams.

#include <dlfcn.h>

#include <algorithm>

#include "base/format.h"
#include "runtime/gpu/driver/kernel_compiler.h"
#include "runtime/gpu/driver/loaded_libraries.h"
#include "runtime/gpu/driver/vendor_driver.h"
#include "runtime/settings/environment.h"

namespace hvdrun::gpu {
namespace {

using device_probe::SharedLibrary;

struct HipCalls {
  const SharedLibrary& library;
  HVDRUN_HIP_CALLS(HVDRUN_BIND)
};

std::filesystem::path file_that_defines(const void* function) {
  Dl_info info{};
  return dladdr(function, &info) != 0 ? info.dli_fname : "";
}

std::vector<std::string> runtime_files() {
  if (const auto chosen = runtime::variable("HVDRUN_HIP_LIBRARY")) return {*chosen};
  const auto loaded = loaded_libraries("libamdhip64");
  if (loaded.empty()) return device_probe::rocm_library_names("libamdhip64.so", {7, 6, 5});
  // An MPI library may have loaded the system's copy before PyTorch loaded its own. The framework's
  // calls go to the copy whose symbols are global, if there is one.
  const auto global = file_that_defines(dlsym(RTLD_DEFAULT, "hipSetDevice"));
  return {std::count(loaded.begin(), loaded.end(), global) > 0 ? global : loaded.front()};
}

class HipDriver final : public VendorDriver {
 public:
  HipDriver() : VendorDriver(SharedLibrary(runtime_files()), false) {}

  DriverError select(int device, int* previous) override {
    *previous = -1;
    int current = 0;
    if (const DriverError failure = check(calls_.current_device(&current))) return failure;
    if (current == device) return nullptr;
    // A new thread is on device 0. Unlike in CUDA, restoring device 0 allocates nothing on it.
    *previous = current;
    return check(hip_.hipSetDevice(device));
  }

  DriverError device_of(StreamHandle stream, int* device) override {
    // This call initialises HIP on a new thread, which hipGetStreamDeviceId does not do.
    if (const DriverError failure = check(calls_.current_device(device))) return failure;
    *device = hip_.hipGetStreamDeviceId(native(stream));
    return *device >= 0 ? nullptr : unknown_stream_.c_str();
  }

  DriverError transfer(void* to, const void* from, size_t bytes, StreamHandle stream) override {
    return check(hip_.hipMemcpyAsync(to, from, bytes, vendor::kHipMemcpyDefault, native(stream)));
  }

 private:
  DriverError check(int status) override {
    if (status == 0) return nullptr;
    // The framework shares this runtime, and would take the error for its own.
    hip_.hipGetLastError();
    return error_text_(status);
  }

  /// 1 stands for the legacy default stream, as null does, but older releases do not know that.
  StreamHandle native(StreamHandle stream) override {
    return reinterpret_cast<uintptr_t>(stream) == 1 ? nullptr : stream;
  }

  CompileOptions compile_options_for(int device) override {
    int version = 0;
    require(hip_.hipRuntimeGetVersion(&version));
    const int major = version / 10'000'000;
    const std::string architecture = architecture_of(device);
    return {.compiler = "hipRTC",
            .architecture = architecture,
            .remedy = sformat("the HIP runtime of ROCm {} with its hipRTC and comgr", major),
            .files = hiprtc_files(file_that_defines(reinterpret_cast<void*>(error_text_)), major),
            .compile = [=](const SharedLibrary& hiprtc) {
              return compile_for_hip(hiprtc, architecture);
            }};
  }

  std::string architecture_of(int device) {
    for (const auto& layout : vendor::kHipPropertiesLayouts) {
      auto* get = library_.find<int(void*, int)>(layout.function);
      if (get == nullptr) continue;
      std::vector<char> properties(layout.size);
      require(get(properties.data(), device));
      return &properties[layout.architecture_offset];
    }
    throw Error(library_.name() + " has no hipGetDeviceProperties");
  }

  const HipCalls hip_{library_};
  const char* (*error_text_)(int) = library_.require<const char*(int)>("hipGetErrorString");
  const std::string unknown_stream_ = "the stream was not made by " + library_.name();
};

}  // namespace

Driver& hip_driver() {
  static auto& driver = *new HipDriver;
  return driver;
}

}  // namespace hvdrun::gpu
