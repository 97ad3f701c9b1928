#pragma once

#include <cstddef>

#include "runtime/cpu/accumulator.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// Makes an exchange reduce its receives instead of storing them. All receives must then point to
/// the same memory, which gets: own op first receive op second receive...
struct Reduce {
  const std::byte* own;
  Accumulator* accumulator;
};

/// The part of a rank's data that stays on that rank in an exchange. It is copied while the
/// transfers are in progress.
struct Copy {
  std::byte* to;
  const std::byte* from;
  size_t bytes;
};

/// The range of an allreduce's tensor that the rank `owner` reduces. `out` may be `in`.
struct Part {
  int owner;
  const std::byte* in;
  std::byte* out;
  size_t bytes;
};

}  // namespace hvdrun::runtime
