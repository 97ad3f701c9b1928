// The Driver over CUDA's driver API. It works in each device's primary context, which is the one
// that the CUDA runtime, the frameworks and NCCL use. So it needs no runtime of any version.

#include <algorithm>

#include "base/format.h"
#include "runtime/gpu/driver/kernel_compiler.h"
#include "runtime/gpu/driver/vendor_driver.h"
#include "runtime/settings/environment.h"

namespace hvdrun::gpu {
namespace {

using device_probe::SharedLibrary;

struct CudaCalls {
  const SharedLibrary& library;
  HVDRUN_CUDA_CALLS(HVDRUN_BIND)
};

class CudaDriver final : public VendorDriver {
 public:
  CudaDriver()
      : VendorDriver(
            SharedLibrary({runtime::variable("HVDRUN_CUDA_LIBRARY").value_or("libcuda.so.1")}),
            true) {
    if (const DriverError failure = check(cuda_.cuInit(0))) {
      throw Error(sformat("{} does not start: {}", library_.name(), failure));
    }
  }

  DriverError select(int device, int* previous) override {
    *previous = -1;
    void* current = nullptr;
    void* wanted = nullptr;
    if (const DriverError failure = check(cuda_.cuCtxGetCurrent(&current))) return failure;
    if (const DriverError failure = context_of(device, &wanted)) return failure;
    if (current == wanted) return nullptr;
    if (current != nullptr) *previous = number_of(current);
    return check(cuda_.cuCtxSetCurrent(wanted));
  }

  DriverError device_of(StreamHandle stream, int* device) override {
    void* context = nullptr;
    if (const DriverError failure = check(cuda_.cuStreamGetCtx(stream, &context))) return failure;
    if (const DriverError failure = check(cuda_.cuCtxPushCurrent_v2(context))) return failure;
    int handle = 0;
    const int status = calls_.current_device(&handle);
    cuda_.cuCtxPopCurrent_v2(&context);
    if (status != 0) return check(status);
    for (*device = 0;; ++*device) {
      int other = 0;
      if (const DriverError failure = check(calls_.device_handle(&other, *device))) return failure;
      if (other == handle) return nullptr;
    }
  }

  DriverError transfer(void* to, const void* from, size_t bytes, StreamHandle stream) override {
    return check(cuda_.cuMemcpyAsync(to, from, bytes, stream));
  }

 private:
  /// select() identifies the contexts that it has replaced by numbers from this value up. A device
  /// number could not restore the program's context, which need not be a primary context.
  static constexpr int kFirstContextNumber = 1 << 30;

  DriverError check(int status) override {
    if (status == 0) return nullptr;
    const char* text = nullptr;
    cuda_.cuGetErrorString(status, &text);
    return text != nullptr ? text : "an error that CUDA has no text for";
  }

  CompileOptions compile_options_for(int device) override {
    int major = 0;
    int minor = 0;
    int version = 0;
    require(cuda_.cuDeviceGetAttribute(&major, vendor::kCudaCapabilityMajor, device));
    require(cuda_.cuDeviceGetAttribute(&minor, vendor::kCudaCapabilityMinor, device));
    require(cuda_.cuDriverGetVersion(&version));
    const int architecture = major * 10 + minor;
    // CUDA 13 supports no GPU before sm_75.
    const int release = std::min(version / 1000, architecture < 75 ? 12 : 13);
    return {.compiler = "NVRTC",
            .architecture = sformat("sm_{}", architecture),
            .remedy = release == 13 ? "the package nvidia-cuda-nvrtc"
                                    : sformat("the package nvidia-cuda-nvrtc-cu{}", release),
            .files = nvrtc_files(),
            .compile = [=](const SharedLibrary& nvrtc) {
              return compile_for_cuda(nvrtc, architecture, version);
            }};
  }

  int number_of(void* context) {
    const std::lock_guard lock(mutex_);
    const int next = kFirstContextNumber + static_cast<int>(numbers_.size());
    const int number = numbers_.try_emplace(context, next).first->second;
    contexts_[number] = context;
    return number;
  }

  /// Only this function creates a context, and only on a device that was asked for.
  DriverError context_of(int number, void** context) {
    std::unique_lock lock(mutex_);
    if (const auto known = contexts_.find(number); known != contexts_.end()) {
      *context = known->second;
      return nullptr;
    }
    // Making a context takes a while, in which other threads must be able to select theirs.
    lock.unlock();
    int handle = 0;
    if (const DriverError failure = check(calls_.device_handle(&handle, number))) return failure;
    if (const DriverError failure = check(cuda_.cuDevicePrimaryCtxRetain(context, handle))) {
      return failure;
    }
    lock.lock();
    contexts_[number] = *context;
    return nullptr;
  }

  const CudaCalls cuda_{library_};
  std::mutex mutex_;
  std::map<int, void*> contexts_;
  std::map<void*, int> numbers_;
};

}  // namespace

Driver& cuda_driver() {
  static auto& driver = *new CudaDriver;
  return driver;
}

}  // namespace hvdrun::gpu
