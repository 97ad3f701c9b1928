#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "device_probe/shared_library.h"
#include "runtime/gpu/driver/driver.h"
#include "runtime/gpu/driver/vendor_calls.h"

namespace hvdrun::gpu {

/// Each driver is created by the first call that succeeds, and is never destroyed. Both functions
/// throw Error.
Driver& cuda_driver();
Driver& hip_driver();

/// The part of a Driver that is the same for CUDA and HIP.
class VendorDriver : public Driver {
 public:
  DriverError pci_address(int device, char (&address)[32]) override;
  DriverError create_stream(StreamHandle* stream) override;
  DriverError create_event(EventHandle* event) override;
  DriverError record(EventHandle event, StreamHandle stream) override;
  DriverError wait(StreamHandle stream, EventHandle event) override;
  DriverError query(EventHandle event, bool* reached) override;
  DriverError allocate(Memory memory, size_t bytes, void** address) override;
  DriverError free(Memory memory, void* address) override;
  DriverError load_kernels() override;
  DriverError copy(const Segment* segments, size_t count, StreamHandle stream) override;
  DriverError convert(const Segment* segments, size_t count, Conversion conversion,
                      StreamHandle stream) override;

 protected:
  struct Calls {
    const device_probe::SharedLibrary& library;
    bool cuda;
    HVDRUN_DEVICE_CALLS(HVDRUN_BIND_EITHER)
  };

  /// How to compile the kernels for one device.
  struct CompileOptions {
    /// For messages, such as "NVRTC" and "sm_90".
    std::string compiler;
    std::string architecture;
    /// What the user should install if none of `files` works.
    std::string remedy;
    std::vector<std::string> files;
    /// Returns a module's image, or throws Error.
    std::function<std::string(const device_probe::SharedLibrary&)> compile;
  };

  VendorDriver(device_probe::SharedLibrary library, bool cuda);
  ~VendorDriver() = default;

  virtual DriverError check(int status) = 0;
  /// Throws Error.
  virtual CompileOptions compile_options_for(int device) = 0;
  /// The handle that the vendor's calls take for a stream of the framework.
  virtual StreamHandle native(StreamHandle stream) { return stream; }

  /// As check(), but throws Error.
  void require(int status);

  const device_probe::SharedLibrary library_;
  const Calls calls_;

 private:
  class OutsideCapture;

  /// Either the functions or the failure is set.
  struct Kernels {
    std::once_flag loaded;
    std::vector<void*> functions;
    std::string failure;
  };

  DriverError current_kernels(const Kernels** kernels);
  std::vector<void*> compile_and_load(const CompileOptions& compile_options);
  std::vector<void*> load(std::string image);
  DriverError launch(size_t kernel, const Segment* segments, size_t count,
                     const Conversion& conversion, StreamHandle stream);

  std::mutex kernels_mutex_;
  std::map<int, Kernels> kernels_;
  std::list<std::string> images_;
};

}  // namespace hvdrun::gpu
