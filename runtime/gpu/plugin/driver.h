#pragma once

// What libhvdrun.so and a GPU plug-in share. C++17 without the standard library, since nvcc and
// hipcc compile it too.

#include <stddef.h>
#include <stdint.h>

namespace hvdrun::gpu {

/// A stream or an event of the vendor's runtime.
using StreamHandle = void*;
using EventHandle = void*;

/// Null for success, or else the vendor's text, which is never freed.
using Failure = const char*;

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

/// `to` may equal `from` but must not overlap it otherwise. A null `from` reads as zeros, or
/// as a conversion's `fill`.
struct Segment {
  const void* from;
  void* to;
  uint64_t count;
};

/// Each value becomes value * factor / divisor. Integers are cut towards zero and wrap. The types
/// are equal, or one of these pairs in either direction:
///
/// - A 16-bit integer and kInt32. The scaling is done in 16 bits.
/// - For an average: kFloat16 and kFloat32, an integer of up to 32 bits and kInt64, or one of 64
/// bits
///   and kTwoInt64. The scaling is done in the wider type, and for integers `factor` must be 1.
struct Conversion {
  Scalar from;
  Scalar to;
  double factor = 1;
  int32_t divisor = 1;
  /// The bits of the value of type `from` that a segment without a source holds.
  uint64_t fill = 0;
};

/// One vendor's runtime and our kernels. Thread-safe. Calls act on the thread's current device.
class Driver {
 public:
  /// Makes `device` current. `*previous` is what to select again afterwards, or -1 for nothing.
  virtual Failure select(int device, int* previous) = 0;
  virtual Failure pci_address(int device, char (&address)[32]) = 0;
  /// The index that select() takes for the device of a stream. It needs no current device.
  virtual Failure device_of(StreamHandle stream, int* device) = 0;
  /// Makes copy() and convert() ready, so that their launches load nothing. All other calls work
  /// even if this fails.
  virtual Failure load_kernels() = 0;

  virtual Failure create_stream(StreamHandle* stream) = 0;
  virtual Failure create_event(EventHandle* event) = 0;
  virtual Failure record(EventHandle event, StreamHandle stream) = 0;
  virtual Failure wait(StreamHandle stream, EventHandle event) = 0;
  virtual Failure query(EventHandle event, bool* reached) = 0;

  virtual Failure allocate(Memory memory, size_t bytes, void** address) = 0;
  /// Waits for all work on the device.
  virtual Failure free(Memory memory, void* address) = 0;
  /// Between any two kinds of memory. Only with pinned or device memory is it asynchronous.
  virtual Failure transfer(void* to, const void* from, size_t bytes, StreamHandle stream) = 0;

  /// Many segments per kernel launch. The counts are bytes for copy() and values for convert().
  virtual Failure copy(const Segment* segments, size_t count, StreamHandle stream) = 0;
  virtual Failure convert(const Segment* segments, size_t count, Conversion conversion,
                          StreamHandle stream) = 0;

 protected:
  ~Driver() = default;
};

/// A plug-in exports `Driver* <this name>()`. The number changes whenever this file does.
#define HVDRUN_GPU_ENTRY hvdrun_gpu_driver_4

}  // namespace hvdrun::gpu
