#pragma once

// The kernels that pack, scale and unpack tensors. Each segment is cut into tiles, and each thread
// block processes one tile, so a launch suits any mix of sizes. Threads share nothing.
//
// NVRTC or hipRTC compiles this at run time, as C++17 without any library header. See
// kernel_source.cc.in.

#include "kernel_arguments.h"
#include "scalars.h"

namespace hvdrun::gpu {

struct CopyBytes {
  using From = uint8_t;
  using To = uint8_t;
  __device__ static To apply(From value, const Scale&) { return value; }
};

template <typename Source, typename Target = Source>
struct Convert {
  using From = Source;
  using To = Target;
  __device__ static To apply(From value, const Scale& scale) {
    if constexpr (sizeof(To) < sizeof(From)) {
      return scaled(static_cast<To>(value), scale);
    } else {
      return scaled(value, scale);
    }
  }
};

template <typename Own, typename Wide>
struct Widen {
  using From = Own;
  using To = Wide;
  __device__ static To apply(From value, const Scale& scale) { return widened(value, scale); }
};

template <typename Own, typename Wide>
struct Narrow {
  using From = Wide;
  using To = Own;
  __device__ static To apply(From sum, const Scale& scale) {
    return static_cast<To>(average_of(sum, scale));
  }
};

/// The number of values in one 16-byte access of the wider type.
template <typename Operation>
constexpr unsigned kLanes = 16 / (sizeof(typename Operation::From) > sizeof(typename Operation::To)
                                      ? sizeof(typename Operation::From)
                                      : sizeof(typename Operation::To));

template <typename Operation>
constexpr uint64_t kTileValues = uint64_t{kTileBytes} / 16 * kLanes<Operation>;

template <typename T, unsigned kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T values[kCount];
};

/// Transforms the whole vectors in [begin, end), and returns the index of the first value left
/// over. Does nothing if the segment is not aligned for such vectors.
template <typename Operation, unsigned kCount>
__device__ __forceinline__ uint64_t transform_vectors(const Segment& segment, uint64_t begin,
                                                      uint64_t end, const Scale& scale,
                                                      uint64_t fill) {
  using In = Vector<typename Operation::From, kCount>;
  using Out = Vector<typename Operation::To, kCount>;
  const auto* from = static_cast<const In*>(segment.from);
  auto* to = static_cast<Out*>(segment.to);
  if (reinterpret_cast<uint64_t>(from) % sizeof(In) != 0) return begin;
  if (reinterpret_cast<uint64_t>(to) % sizeof(Out) != 0) return begin;
  In filled{};
  if constexpr (sizeof(typename Operation::From) <= sizeof fill) {
    for (auto& value : filled.values) value = reinterpret<typename Operation::From>(fill);
  }
  // Unrolling would only slow the compilation: `to` may equal `from`, so no load can be hoisted.
#pragma unroll 1
  for (uint64_t index = begin / kCount + threadIdx.x; index < end / kCount;
       index += kThreadsPerBlock) {
    // Selecting between the two objects with ?: would put `filled` on the stack.
    In in = filled;
    if (from != nullptr) in = from[index];
    Out out;
    for (unsigned lane = 0; lane < kCount; ++lane) {
      out.values[lane] = Operation::apply(in.values[lane], scale);
    }
    to[index] = out;
  }
  return end / kCount * kCount;
}

template <typename Operation>
__device__ __forceinline__ void transform(const KernelArguments& work) {
  uint32_t low = 0;
  for (uint32_t high = work.segment_count - 1; low < high;) {
    const uint32_t middle = (low + high) / 2;
    if (work.tile_ends[middle] > blockIdx.x) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  const Segment segment = work.segments[low];
  const Scale scale = work.scale;
  const uint64_t fill = work.fill;
  constexpr uint64_t kTile = kTileValues<Operation>;
  uint64_t begin = (blockIdx.x - (low > 0 ? work.tile_ends[low - 1] : 0)) * kTile;
  const uint64_t end = begin + kTile < segment.count ? begin + kTile : segment.count;

  begin = transform_vectors<Operation, kLanes<Operation>>(segment, begin, end, scale, fill);
  if constexpr (kLanes<Operation> == 16) {
    // Rows of 32-bit values are often not 16-byte aligned.
    begin = transform_vectors<Operation, 4>(segment, begin, end, scale, fill);
  }
  transform_vectors<Operation, 1>(segment, begin, end, scale, fill);
}

#define HVDRUN_KERNEL(name, ...)                                 \
  extern "C" __global__ void __launch_bounds__(kThreadsPerBlock) \
      name(const KernelArguments work) {                         \
    transform<__VA_ARGS__>(work);                                \
  }
#define HVDRUN_CONVERSION_KERNEL(from, to, ...) HVDRUN_KERNEL(hvdrun_##from##_##to, __VA_ARGS__)

// NOLINTBEGIN(misc-definitions-in-headers): this file is compiled only once in a module.
HVDRUN_KERNEL(hvdrun_copy, CopyBytes)
HVDRUN_CONVERSIONS(HVDRUN_CONVERSION_KERNEL)
// NOLINTEND(misc-definitions-in-headers)

}  // namespace hvdrun::gpu
