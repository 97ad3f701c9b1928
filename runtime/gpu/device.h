#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "hvdrun/hvdrun.h"
#include "runtime/gpu/driver/driver.h"
#include "runtime/gpu/fusion_buffer.h"
#include "runtime/gpu/memory_pool.h"

namespace hvdrun::gpu {

class Device;

/// A point in a stream. The destructor returns the handle to the device's pool. The handle can be
/// reused at once, because a stream that waits for an event waits for the point that was recorded
/// when the wait was enqueued.
class Event {
 public:
  Event(Device& device, EventHandle handle) : device_(device), handle_(handle) {}
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  [[nodiscard]] bool reached() const;

 private:
  friend class Device;
  Device& device_;
  EventHandle handle_;
};

/// One NVIDIA or AMD GPU. A Device is never destroyed. It is thread-safe, and only
/// transfer_and_wait(), load_kernels() and freeing memory wait for the GPU. Calls throw Error, and
/// leave the thread's current device unchanged.
class Device {
 public:
  /// Makes a device the thread's current device for the lifetime of this object.
  class Scope {
   public:
    explicit Scope(Device& device);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Driver& driver_;
    int previous_ = -1;
  };

  static Device& open(hvdrun_device kind, int index);
  /// The index of the GPU that `stream` belongs to. It opens no device.
  static int index_of(hvdrun_device kind, StreamHandle stream);

  [[nodiscard]] hvdrun_device kind() const { return kind_; }
  [[nodiscard]] const std::string& pci_address() const { return pci_address_; }
  MemoryPool& memory() { return memory_; }
  MemoryPool& pinned_memory() { return pinned_memory_; }
  FusionBuffer& fusion_buffer() { return fusion_buffer_; }

  /// Returns a stream for hvdrun's own work. Streams that are given back are reused, and may still
  /// have work in them.
  StreamHandle take_stream();
  void give_back_stream(StreamHandle stream);

  /// Returns an event for the end of the work now in `stream`, which must belong to this device.
  SharedEvent record(StreamHandle stream);
  /// Makes `stream` wait for `event`, which may belong to another device.
  void wait(StreamHandle stream, const Event& event);

  void transfer_and_wait(void* to, const void* from, size_t bytes, StreamHandle stream);

  void transfer(void* to, const void* from, size_t bytes, StreamHandle stream);

  /// Loads the kernels on the first call. Returns why copy() and convert() cannot be used, or "" if
  /// they can.
  std::string load_kernels();
  void copy(std::span<const Segment> segments, StreamHandle stream);
  void convert(std::span<const Segment> segments, const Conversion& conversion,
               StreamHandle stream);

 private:
  friend class Event;
  friend class MemoryPool;

  Device(hvdrun_device kind, int index);
  void check(DriverError failure, std::string_view doing) const;

  Driver& driver_;
  hvdrun_device kind_;
  int index_;
  std::string pci_address_;
  std::once_flag kernels_loaded_;
  std::string kernel_error_;
  std::mutex mutex_;
  std::vector<StreamHandle> idle_streams_;
  std::vector<EventHandle> idle_events_;
  MemoryPool memory_{*this, Memory::kDevice};
  MemoryPool pinned_memory_{*this, Memory::kPinnedHost};
  FusionBuffer fusion_buffer_{*this};
};

}  // namespace hvdrun::gpu
