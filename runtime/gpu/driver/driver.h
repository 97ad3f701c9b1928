#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/driver/segment.h"

namespace hvdrun::gpu {

/// A stream or an event of the vendor's runtime.
using StreamHandle = void*;
using EventHandle = void*;

/// Null for success, or else an error message, which is never freed.
using DriverError = const char*;

enum class Memory : uint8_t { kDevice, kPinnedHost };

enum class Scalar : uint8_t {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  /// The low and the high 32 bits of an integer, each as an int64, so that sums do not overflow.
  kTwoInt64
};

inline size_t size_of(Scalar scalar) {
  constexpr size_t kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 16};
  static_assert(sizeof kSizes / sizeof *kSizes == static_cast<size_t>(Scalar::kTwoInt64) + 1);
  return kSizes[static_cast<size_t>(scalar)];
}

/// Each value becomes value * factor / divisor. Integer results are truncated towards zero, and
/// wrap on overflow. `from` and `to` are equal, or are one of these pairs in either direction:
///
/// - A 16-bit integer and kInt32. The scaling is done in 16 bits.
/// - For an average: kFloat16 and kFloat32, an integer of up to 32 bits and kInt64, or one of
///   64 bits and kTwoInt64. The scaling is done in the wider type, and for integers `factor` must
///   be 1.
struct Conversion {
  Scalar from;
  Scalar to;
  double factor = 1;
  int32_t divisor = 1;
  /// A segment with a null source reads as this value, given as the bits of a value of type `from`.
  uint64_t fill = 0;
};

/// One vendor's runtime and our kernels. Thread-safe. Calls act on the thread's current device.
class Driver {
 public:
  /// Makes `device` current. Sets `*previous` to the device to select again afterwards, or to -1 if
  /// there is nothing to restore.
  virtual DriverError select(int device, int* previous) = 0;
  virtual DriverError pci_address(int device, char (&address)[32]) = 0;
  /// The index that select() takes for the device of a stream. It needs no current device.
  virtual DriverError device_of(StreamHandle stream, int* device) = 0;
  /// Loads the kernels of copy() and convert(), so that their launches need not load anything. All
  /// other calls work even if this fails.
  virtual DriverError load_kernels() = 0;

  virtual DriverError create_stream(StreamHandle* stream) = 0;
  virtual DriverError create_event(EventHandle* event) = 0;
  virtual DriverError record(EventHandle event, StreamHandle stream) = 0;
  virtual DriverError wait(StreamHandle stream, EventHandle event) = 0;
  virtual DriverError query(EventHandle event, bool* reached) = 0;

  virtual DriverError allocate(Memory memory, size_t bytes, void** address) = 0;
  /// Waits for all work on the device.
  virtual DriverError free(Memory memory, void* address) = 0;
  /// Copies between any two kinds of memory. The copy is asynchronous only with pinned or device
  /// memory.
  virtual DriverError transfer(void* to, const void* from, size_t bytes, StreamHandle stream) = 0;

  /// These process many segments per kernel launch. Segment::count is in bytes for copy(), and in
  /// values for convert().
  virtual DriverError copy(const Segment* segments, size_t count, StreamHandle stream) = 0;
  virtual DriverError convert(const Segment* segments, size_t count, Conversion conversion,
                              StreamHandle stream) = 0;

 protected:
  ~Driver() = default;
};

}  // namespace hvdrun::gpu
