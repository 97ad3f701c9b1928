// The Driver for CUDA and for HIP: built once by nvcc and once by hipcc.

#include "driver.h"
#include "kernels.h"
#include "vendor.h"

namespace hvdrun::gpu {
namespace {

Failure check(GPU(Error_t) error) {
  if (error == GPU(Success)) return nullptr;
  // The framework may share this runtime, and would take the error for its own.
  (void)GPU(GetLastError)();
  return GPU(GetErrorString)(error);
}

GPU(Stream_t) as_stream(StreamHandle stream) { return static_cast<GPU(Stream_t)>(stream); }
GPU(Event_t) as_event(EventHandle event) { return static_cast<GPU(Event_t)>(event); }

/// While any thread captures a graph, a query or an allocation fails and spoils the capture, unless
/// its own thread says that it has no part in it. The watchdog asks at any moment.
class OutsideCapture {
 public:
  OutsideCapture() { exchange(); }
  ~OutsideCapture() { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchange() { check(GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }

  GPU(StreamCaptureMode) mode_ = GPU(StreamCaptureModeRelaxed);
};

using Launcher = GPU(Error_t) (*)(const Segment*, size_t, const Scale&, uint64_t, GPU(Stream_t));

/// `Wide` is the type in which an average of `Own` is summed.
template <typename Own, typename Wide>
Launcher launcher_of(Conversion conversion) {
  if (conversion.from == conversion.to) return launch_transform<Convert<Own>>;
  if (size_of(conversion.to) == sizeof(Wide)) return launch_transform<Widen<Own, Wide>>;
  return launch_transform<Narrow<Own, Wide>>;
}

template <typename Short>
Launcher short_launcher(Conversion conversion) {
  if (conversion.from == Scalar::kInt32) return launch_transform<Convert<int32_t, Short>>;
  if (conversion.to == Scalar::kInt32) return launch_transform<Convert<Short, int32_t>>;
  return launcher_of<Short, int64_t>(conversion);
}

Launcher launcher(Conversion conversion) {
  switch (size_of(conversion.from) < size_of(conversion.to) ? conversion.from : conversion.to) {
    case Scalar::kBool:
      return launch_transform<Convert<Boolean>>;
    case Scalar::kInt8:
      return launcher_of<int8_t, int64_t>(conversion);
    case Scalar::kUint8:
      return launcher_of<uint8_t, int64_t>(conversion);
    case Scalar::kInt16:
      return short_launcher<int16_t>(conversion);
    case Scalar::kUint16:
      return short_launcher<uint16_t>(conversion);
    case Scalar::kInt32:
      return launcher_of<int32_t, int64_t>(conversion);
    case Scalar::kUint32:
      return launcher_of<uint32_t, int64_t>(conversion);
    case Scalar::kInt64:
      return launcher_of<int64_t, TwoInt64>(conversion);
    case Scalar::kUint64:
      return launcher_of<uint64_t, TwoInt64>(conversion);
    case Scalar::kFloat16:
      return launcher_of<Half, float>(conversion);
    case Scalar::kBfloat16:
      return launch_transform<Convert<Bfloat16>>;
    case Scalar::kFloat32:
      return launch_transform<Convert<float>>;
    case Scalar::kFloat64:
    case Scalar::kTwoInt64:  // It is never the narrower type.
      break;
  }
  return launch_transform<Convert<double>>;
}

class VendorDriver final : public Driver {
 public:
  Failure select(int device, int* previous) override {
    int current = -1;
    if (const Failure failure = check(GPU(GetDevice)(&current))) return failure;
    const bool has_device = vendor::thread_has_device();
    *previous = has_device && current != device ? current : -1;
    return has_device && current == device ? nullptr : check(GPU(SetDevice)(device));
  }

  Failure pci_address(int device, char (&address)[32]) override {
    return check(GPU(DeviceGetPCIBusId)(address, sizeof address, device));
  }

  Failure device_of(StreamHandle stream, int* device) override {
    return check(vendor::device_of(as_stream(stream), device));
  }

  Failure load_kernels() override { return nullptr; }

  Failure create_stream(StreamHandle* stream) override {
    // Peers wait for this stream's work, so it goes ahead of the framework's.
    int lowest = 0;
    int highest = 0;
    if (const Failure failure = check(GPU(DeviceGetStreamPriorityRange)(&lowest, &highest))) {
      return failure;
    }
    GPU(Stream_t) created = nullptr;
    const auto error = GPU(StreamCreateWithPriority)(&created, GPU(StreamNonBlocking), highest);
    *stream = created;
    return check(error);
  }

  Failure create_event(EventHandle* event) override {
    GPU(Event_t) created = nullptr;
    const auto error = GPU(EventCreateWithFlags)(&created, GPU(EventDisableTiming));
    *event = created;
    return check(error);
  }

  Failure record(EventHandle event, StreamHandle stream) override {
    return check(GPU(EventRecord)(as_event(event), as_stream(stream)));
  }

  Failure wait(StreamHandle stream, EventHandle event) override {
    return check(GPU(StreamWaitEvent)(as_stream(stream), as_event(event), 0));
  }

  Failure query(EventHandle event, bool* reached) override {
    const OutsideCapture outside;
    const auto error = GPU(EventQuery)(as_event(event));
    *reached = error == GPU(Success);
    const Failure failure = check(error);
    return error == GPU(ErrorNotReady) ? nullptr : failure;
  }

  Failure allocate(Memory memory, size_t bytes, void** address) override {
    const OutsideCapture outside;
    return check(memory == Memory::kDevice ? GPU(Malloc)(address, bytes)
                                           : vendor::allocate_pinned(address, bytes));
  }

  Failure free(Memory memory, void* address) override {
    const OutsideCapture outside;
    return check(memory == Memory::kDevice ? GPU(Free)(address) : vendor::free_pinned(address));
  }

  Failure transfer(void* to, const void* from, size_t bytes, StreamHandle stream) override {
    return check(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), as_stream(stream)));
  }

  Failure copy(const Segment* segments, size_t count, StreamHandle stream) override {
    return check(launch_transform<CopyBytes>(segments, count, {}, 0, as_stream(stream)));
  }

  Failure convert(const Segment* segments, size_t count, Conversion conversion,
                  StreamHandle stream) override {
    const double ratio = conversion.factor / conversion.divisor;
    const double inverse = conversion.divisor / conversion.factor;
    const Scale scale{
        conversion.factor, conversion.divisor,         ratio, static_cast<float>(ratio),
        inverse,           static_cast<float>(inverse)};
    return check(launcher(conversion)(segments, count, scale, conversion.fill, as_stream(stream)));
  }
};

}  // namespace

extern "C" __attribute__((visibility("default"))) Driver* HVDRUN_GPU_ENTRY() {
  static VendorDriver driver;
  return &driver;
}

}  // namespace hvdrun::gpu
