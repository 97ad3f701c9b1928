#pragma once

// The definitions that the kernels share with the host code that launches them.

#include <stdint.h>

#include "segment.h"

namespace hvdrun::gpu {

constexpr unsigned kThreadsPerBlock = 256;
/// Each thread block processes one tile of a segment. This is a tile's size in bytes, measured in
/// the wider of the conversion's two types.
constexpr unsigned kTileBytes = kThreadsPerBlock * 8 * 16;
/// The number of segments that fit into the 4 KiB limit on a kernel's arguments.
constexpr unsigned kSegmentsPerLaunch = 140;

struct Scale {
  /// For integers, which are divided exactly.
  double factor;
  int32_t divisor;
  /// factor / divisor, for floats.
  double ratio;
  float short_ratio;
  /// divisor / factor. Averages of floats divide by this, because multiplying by the rounded ratio
  /// could overflow to infinity for the largest values.
  double inverse;
  float short_inverse;
};

struct KernelArguments {
  Segment segments[kSegmentsPerLaunch];
  /// The number of tiles in this segment and those before it.
  uint32_t tile_ends[kSegmentsPerLaunch];
  uint32_t segment_count;
  Scale scale;
  uint64_t fill;
};
static_assert(sizeof(KernelArguments) <= 4096);

}  // namespace hvdrun::gpu

/// Every kernel but hvdrun_copy, as X(from, to, operation). The types are values of Scalar, and the
/// operation is a struct from kernels.h. The kernel's name is hvdrun_<from>_<to>.
#define HVDRUN_CONVERSIONS(X)                               \
  X(kBool, kBool, Convert<Boolean>)                         \
  X(kInt8, kInt8, Convert<int8_t>)                          \
  X(kUint8, kUint8, Convert<uint8_t>)                       \
  X(kInt16, kInt16, Convert<int16_t>)                       \
  X(kUint16, kUint16, Convert<uint16_t>)                    \
  X(kInt32, kInt32, Convert<int32_t>)                       \
  X(kUint32, kUint32, Convert<uint32_t>)                    \
  X(kInt64, kInt64, Convert<int64_t>)                       \
  X(kUint64, kUint64, Convert<uint64_t>)                    \
  X(kFloat16, kFloat16, Convert<Half>)                      \
  X(kBfloat16, kBfloat16, Convert<Bfloat16>)                \
  X(kFloat32, kFloat32, Convert<float>)                     \
  X(kFloat64, kFloat64, Convert<double>)                    \
  X(kInt16, kInt32, Convert<int16_t, int32_t>)              \
  X(kInt32, kInt16, Convert<int32_t, int16_t>)              \
  X(kUint16, kInt32, Convert<uint16_t, int32_t>)            \
  X(kInt32, kUint16, Convert<int32_t, uint16_t>)            \
  HVDRUN_AVERAGE(X, kInt8, kInt64, int8_t, int64_t)         \
  HVDRUN_AVERAGE(X, kUint8, kInt64, uint8_t, int64_t)       \
  HVDRUN_AVERAGE(X, kInt16, kInt64, int16_t, int64_t)       \
  HVDRUN_AVERAGE(X, kUint16, kInt64, uint16_t, int64_t)     \
  HVDRUN_AVERAGE(X, kInt32, kInt64, int32_t, int64_t)       \
  HVDRUN_AVERAGE(X, kUint32, kInt64, uint32_t, int64_t)     \
  HVDRUN_AVERAGE(X, kInt64, kTwoInt64, int64_t, TwoInt64)   \
  HVDRUN_AVERAGE(X, kUint64, kTwoInt64, uint64_t, TwoInt64) \
  HVDRUN_AVERAGE(X, kFloat16, kFloat32, Half, float)

/// The conversions to and from the wider type in which an average is summed.
#define HVDRUN_AVERAGE(X, own, wide, Own, Wide) \
  X(own, wide, Widen<Own, Wide>) X(wide, own, Narrow<Own, Wide>)
