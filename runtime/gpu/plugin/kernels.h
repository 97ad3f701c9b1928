#pragma once

// The pack, scale and unpack kernel. Each segment is cut into tiles, and a block does one tile, so
// a launch suits any mix of sizes. Threads share nothing.

#include "driver.h"
#include "scalars.h"
#include "vendor.h"

namespace hvdrun::gpu {

constexpr unsigned kThreads = 256;
/// As many as fit into the 4 KiB that a kernel's arguments may take.
constexpr unsigned kSegmentsPerLaunch = 140;

struct Work {
  Segment segments[kSegmentsPerLaunch];
  /// The number of tiles in this segment and those before it.
  uint32_t tile_ends[kSegmentsPerLaunch];
  uint32_t segment_count;
  Scale scale;
  uint64_t fill;
};
static_assert(sizeof(Work) <= 4096);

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

/// The values that make one 16-byte access of the wider type.
template <typename Operation>
constexpr unsigned kLanes = 16 / (sizeof(typename Operation::From) > sizeof(typename Operation::To)
                                      ? sizeof(typename Operation::From)
                                      : sizeof(typename Operation::To));

template <typename Operation>
constexpr uint64_t kTileValues = uint64_t{kThreads} * 8 * kLanes<Operation>;

template <typename T, unsigned kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T values[kCount];
};

/// Does the whole vectors in [begin, end) and returns where they end.
template <typename Operation, unsigned kCount>
__device__ uint64_t transform_vectors(const Segment& segment, uint64_t begin, uint64_t end,
                                      const Scale& scale, uint64_t fill) {
  using In = Vector<typename Operation::From, kCount>;
  using Out = Vector<typename Operation::To, kCount>;
  const auto* from = static_cast<const In*>(segment.from);
  auto* to = static_cast<Out*>(segment.to);
  if (reinterpret_cast<uintptr_t>(from) % sizeof(In) != 0) return begin;
  if (reinterpret_cast<uintptr_t>(to) % sizeof(Out) != 0) return begin;
  In filled{};
  if constexpr (sizeof(typename Operation::From) <= sizeof fill) {
    for (auto& value : filled.values) value = reinterpret<typename Operation::From>(fill);
  }
  for (uint64_t index = begin / kCount + threadIdx.x; index < end / kCount; index += kThreads) {
    const In in = from != nullptr ? from[index] : filled;
    Out out;
    for (unsigned lane = 0; lane < kCount; ++lane) {
      out.values[lane] = Operation::apply(in.values[lane], scale);
    }
    to[index] = out;
  }
  return end / kCount * kCount;
}

template <typename Operation>
__global__ void transform(const Work work) {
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

template <typename Operation>
GPU(Error_t)
launch_transform(const Segment* segments, size_t count, const Scale& scale, uint64_t fill,
                 GPU(Stream_t) stream) {
  for (const Segment* end = segments + count; segments != end;) {
    Work work{};
    work.scale = scale;
    work.fill = fill;
    uint32_t tiles = 0;
    for (; segments != end && work.segment_count < kSegmentsPerLaunch; ++segments) {
      if (segments->count == 0) continue;
      tiles += static_cast<uint32_t>((segments->count - 1) / kTileValues<Operation> + 1);
      work.segments[work.segment_count] = *segments;
      work.tile_ends[work.segment_count++] = tiles;
    }
    if (tiles == 0) break;
    const GPU(Error_t) error = vendor::launch(transform<Operation>, tiles, kThreads, work, stream);
    if (error != GPU(Success)) return error;
  }
  return GPU(Success);
}

}  // namespace hvdrun::gpu
