#pragma once

#include <cstddef>

#include "runtime/cpu/accumulator.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// Turns the receives of an exchange, which then all name the same memory, into one reduction:
/// data = own op first op second...
struct Reduce {
  const std::byte* own;
  Accumulator* accumulator;
};

/// The stretch of an allreduce's tensor that one rank reduces. `out` may be `in`.
struct Part {
  int owner;
  const std::byte* in;
  std::byte* out;
  size_t bytes;
};

}  // namespace hvdrun::runtime
