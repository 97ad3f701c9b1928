#include "runtime/gpu/driver/vendor_driver.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/format.h"
#include "base/log.h"
#include "runtime/gpu/driver/kernel_arguments.h"

namespace hvdrun::gpu {
namespace {

struct ConversionKernel {
  Scalar from;
  Scalar to;
  const char* name;
};

#define HVDRUN_ROW(from, to, ...) {Scalar::from, Scalar::to, "hvdrun_" #from "_" #to},
constexpr ConversionKernel kConversions[] = {HVDRUN_CONVERSIONS(HVDRUN_ROW)};
#undef HVDRUN_ROW

/// A device's functions are the conversion kernels in the order of kConversions, then the copy
/// kernel.
constexpr size_t kCopyKernel = std::size(kConversions);

Scale scale_of(const Conversion& conversion) {
  const double ratio = conversion.factor / conversion.divisor;
  const double inverse = conversion.divisor / conversion.factor;
  return {.factor = conversion.factor,
          .divisor = conversion.divisor,
          .ratio = ratio,
          .short_ratio = static_cast<float>(ratio),
          .inverse = inverse,
          .short_inverse = static_cast<float>(inverse)};
}

}  // namespace

/// Puts this thread in relaxed capture mode. Otherwise a query or an allocation fails while any
/// thread captures a graph, and invalidates the capture. The watchdog may query at any moment.
class VendorDriver::OutsideCapture {
 public:
  explicit OutsideCapture(VendorDriver& driver) : driver_(driver) { exchange(); }
  ~OutsideCapture() { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchange() { driver_.check(driver_.calls_.exchange_capture_mode(&mode_)); }

  VendorDriver& driver_;
  int mode_ = vendor::kCaptureModeRelaxed;
};

VendorDriver::VendorDriver(device_probe::SharedLibrary library, bool cuda)
    : library_(library ? std::move(library) : throw Error(library.error())),
      calls_{library_, cuda} {}

void VendorDriver::require(int status) {
  if (const DriverError failure = check(status)) throw Error(failure);
}

DriverError VendorDriver::pci_address(int device, char (&address)[32]) {
  int handle = 0;
  if (const DriverError failure = check(calls_.device_handle(&handle, device))) return failure;
  return check(calls_.pci_address(address, sizeof address, handle));
}

DriverError VendorDriver::create_stream(StreamHandle* stream) {
  // Peers wait for this stream's work, so it goes ahead of the framework's.
  int lowest = 0;
  int highest = 0;
  if (const DriverError failure = check(calls_.priority_range(&lowest, &highest))) return failure;
  return check(calls_.create_stream(stream, vendor::kStreamNonBlocking, highest));
}

DriverError VendorDriver::create_event(EventHandle* event) {
  return check(calls_.create_event(event, vendor::kEventDisableTiming));
}

DriverError VendorDriver::record(EventHandle event, StreamHandle stream) {
  return check(calls_.record(event, native(stream)));
}

DriverError VendorDriver::wait(StreamHandle stream, EventHandle event) {
  return check(calls_.wait(native(stream), event, 0));
}

DriverError VendorDriver::query(EventHandle event, bool* reached) {
  const OutsideCapture outside(*this);
  const int status = calls_.query(event);
  *reached = status == 0;
  const DriverError failure = check(status);
  return status == vendor::kNotReady ? nullptr : failure;
}

DriverError VendorDriver::allocate(Memory memory, size_t bytes, void** address) {
  const OutsideCapture outside(*this);
  return check(memory == Memory::kDevice
                   ? calls_.allocate(address, bytes)
                   : calls_.allocate_pinned(address, bytes, vendor::kPinnedPortable));
}

DriverError VendorDriver::free(Memory memory, void* address) {
  const OutsideCapture outside(*this);
  return check(memory == Memory::kDevice ? calls_.free(address) : calls_.free_pinned(address));
}

DriverError VendorDriver::load_kernels() {
  const Kernels* kernels = nullptr;
  return current_kernels(&kernels);
}

DriverError VendorDriver::current_kernels(const Kernels** kernels) {
  int device = 0;
  if (const DriverError failure = check(calls_.current_device(&device))) return failure;
  std::unique_lock lock(kernels_mutex_);
  Kernels& entry = kernels_[device];
  lock.unlock();
  std::call_once(entry.loaded, [&] {
    try {
      const OutsideCapture outside(*this);
      entry.functions = compile_and_load(compile_options_for(device));
    } catch (const Error& error) {
      entry.failure = error.what();
    }
  });
  *kernels = &entry;
  return entry.functions.empty() ? entry.failure.c_str() : nullptr;
}

std::vector<void*> VendorDriver::compile_and_load(const CompileOptions& compile_options) {
  std::string reasons;
  std::set<void (*)()> tried;
  for (const std::string& file : compile_options.files) {
    const device_probe::SharedLibrary compiler({file});
    if (!compiler) {
      if (compiler.broken() || compile_options.files.size() == 1)
        reasons += compiler.error() + "; ";
      continue;
    }
    // Several of the names may lead to one library.
    auto* identity = compiler.find<void()>(calls_.cuda ? "nvrtcVersion" : "hiprtcVersion");
    if (!tried.insert(identity).second) continue;
    try {
      const auto start = std::chrono::steady_clock::now();
      std::vector<void*> functions = load(compile_options.compile(compiler));
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      log(LogLevel::kDebug, "compiled the kernels for {} with {} in {:.1f} s",
          compile_options.architecture, file, taken.count());
      return functions;
    } catch (const Error& error) {
      reasons += sformat("{}: {}; ", file, error.what());
    }
  }
  if (reasons.empty()) reasons = compile_options.compiler + " was not found; ";
  throw Error(sformat("the kernels cannot be compiled for {}: {}install {}",
                      compile_options.architecture, reasons, compile_options.remedy));
}

std::vector<void*> VendorDriver::load(std::string image) {
  // HIP may read the image for as long as the module exists, which is until the process ends.
  std::unique_lock lock(kernels_mutex_);
  const std::string& kept = images_.emplace_back(std::move(image));
  lock.unlock();
  void* module = nullptr;
  require(calls_.load_module(&module, kept.c_str()));
  // CUDA loads a kernel when it is first looked up, and may wait for running kernels to do so.
  std::vector<void*> functions;
  const auto find = [&](const char* name) {
    require(calls_.find_kernel(&functions.emplace_back(), module, name));
  };
  for (const ConversionKernel& kernel : kConversions) find(kernel.name);
  find("hvdrun_copy");
  return functions;
}

DriverError VendorDriver::copy(const Segment* segments, size_t count, StreamHandle stream) {
  return launch(kCopyKernel, segments, count, {Scalar::kUint8, Scalar::kUint8}, stream);
}

DriverError VendorDriver::convert(const Segment* segments, size_t count, Conversion conversion,
                                  StreamHandle stream) {
  const auto* found = std::ranges::find_if(kConversions, [&](const ConversionKernel& kernel) {
    return kernel.from == conversion.from && kernel.to == conversion.to;
  });
  HVDRUN_CHECK(found != std::end(kConversions));
  return launch(found - kConversions, segments, count, conversion, stream);
}

DriverError VendorDriver::launch(size_t kernel, const Segment* segments, size_t count,
                                 const Conversion& conversion, StreamHandle stream) {
  const Kernels* kernels = nullptr;
  if (const DriverError failure = current_kernels(&kernels)) return failure;
  const uint64_t tile = kTileBytes / std::max(size_of(conversion.from), size_of(conversion.to));
  for (const Segment* end = segments + count; segments != end;) {
    KernelArguments work{.scale = scale_of(conversion), .fill = conversion.fill};
    uint32_t tiles = 0;
    for (; segments != end && work.segment_count < kSegmentsPerLaunch; ++segments) {
      if (segments->count == 0) continue;
      tiles += static_cast<uint32_t>((segments->count - 1) / tile + 1);
      work.segments[work.segment_count] = *segments;
      work.tile_ends[work.segment_count++] = tiles;
    }
    if (tiles == 0) break;
    void* arguments[] = {&work};
    const int status = calls_.launch(kernels->functions[kernel], tiles, 1, 1, kThreadsPerBlock, 1,
                                     1, 0, native(stream), arguments, nullptr);
    if (status != 0) return check(status);
  }
  return nullptr;
}

}  // namespace hvdrun::gpu
