#include "runtime/gpu/device.h"

#include <map>

#include "base/format.h"
#include "runtime/gpu/backoff.h"
#include "runtime/gpu/driver/load_driver.h"
#include "runtime/ops/types.h"

namespace hvdrun::gpu {

Event::~Event() {
  const std::lock_guard lock(device_.mutex_);
  device_.idle_events_.push_back(handle_);
}

bool Event::reached() const {
  const Device::Scope scope(device_);
  bool result = false;
  device_.check(device_.driver_.query(handle_, &result), "running earlier work");
  return result;
}

Device::Scope::Scope(Device& device) : driver_(device.driver_) {
  device.check(driver_.select(device.index_, &previous_), "selecting it");
}

Device::Scope::~Scope() {
  int ignored = 0;
  if (previous_ >= 0) driver_.select(previous_, &ignored);
}

Device& Device::open(hvdrun_device kind, int index) {
  static std::mutex mutex;
  // Never destroyed: handles outlive shutdown, and at exit the vendor's runtime may be gone.
  static auto& devices = *new std::map<int, Device*>;
  const std::lock_guard lock(mutex);
  if (!devices.empty() && devices.begin()->second->kind() != kind) {
    throw runtime::StatusError(HVDRUN_UNSUPPORTED,
                               "one rank cannot use both CUDA and ROCm tensors");
  }
  auto known = devices.find(index);
  if (known == devices.end()) known = devices.emplace(index, new Device(kind, index)).first;
  return *known->second;
}

int Device::index_of(hvdrun_device kind, StreamHandle stream) {
  int index = 0;
  if (const DriverError failure = load_driver(kind).device_of(stream, &index)) {
    throw Error(
        sformat("cannot find the {} device of a stream: {}", runtime::name_of(kind), failure));
  }
  return index;
}

Device::Device(hvdrun_device kind, int index)
    : driver_(load_driver(kind)), kind_(kind), index_(index) {
  const Scope scope(*this);
  char address[32] = {};
  check(driver_.pci_address(index, address), "reading its address");
  pci_address_ = address;
}

StreamHandle Device::take_stream() {
  StreamHandle stream = nullptr;
  if (const std::lock_guard lock(mutex_); !idle_streams_.empty()) {
    stream = idle_streams_.back();
    idle_streams_.pop_back();
    return stream;
  }
  const Scope scope(*this);
  check(driver_.create_stream(&stream), "creating a stream");
  return stream;
}

void Device::give_back_stream(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  idle_streams_.push_back(stream);
}

void Device::check(DriverError failure, std::string_view doing) const {
  if (failure == nullptr) return;
  throw Error(
      sformat("{} device {} failed while {}: {}", runtime::name_of(kind_), index_, doing, failure));
}

SharedEvent Device::record(StreamHandle stream) {
  const Scope scope(*this);
  EventHandle handle = nullptr;
  if (const std::lock_guard lock(mutex_); !idle_events_.empty()) {
    handle = idle_events_.back();
    idle_events_.pop_back();
  }
  if (handle == nullptr) check(driver_.create_event(&handle), "creating an event");
  auto event = std::make_shared<Event>(*this, handle);
  check(driver_.record(handle, stream), "recording an event");
  return event;
}

void Device::wait(StreamHandle stream, const Event& event) {
  const Scope scope(*this);
  check(driver_.wait(stream, event.handle_), "ordering a stream");
}

void Device::transfer_and_wait(void* to, const void* from, size_t bytes, StreamHandle stream) {
  if (bytes == 0) return;
  transfer(to, from, bytes, stream);
  const SharedEvent copied = record(stream);
  for (const Backoff backoff; !copied->reached();) backoff.pause();
}

void Device::transfer(void* to, const void* from, size_t bytes, StreamHandle stream) {
  if (bytes == 0) return;
  const Scope scope(*this);
  check(driver_.transfer(to, from, bytes, stream), "copying memory");
}

std::string Device::load_kernels() {
  std::call_once(kernels_loaded_, [&] {
    const Scope scope(*this);
    if (const DriverError failure = driver_.load_kernels()) {
      kernel_error_ = failure;
    }
  });
  return kernel_error_;
}

void Device::copy(std::span<const Segment> segments, StreamHandle stream) {
  if (segments.empty()) return;
  const Scope scope(*this);
  check(driver_.copy(segments.data(), segments.size(), stream), "launching a kernel");
}

void Device::convert(std::span<const Segment> segments, const Conversion& conversion,
                     StreamHandle stream) {
  const Scope scope(*this);
  check(driver_.convert(segments.data(), segments.size(), conversion, stream),
        "launching a kernel");
}

}  // namespace hvdrun::gpu
