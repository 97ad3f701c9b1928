#pragma once

#include <cstdint>

#include "base/wire.h"

namespace hvdrun::protocol {

struct PortRange {
  uint16_t low = 0;
  uint16_t high = 0;  ///< Inclusive.
  HVDRUN_WIRE_FIELDS(low, high)
};

/// How many ports of a range are free on a host. Counting stops at kMost.
struct PortCounts {
  static constexpr int kMost = 1024;

  int reusable = 0;  ///< Free for a listener that sets SO_REUSEADDR, as hvdrun's do.
  int unused = 0;    ///< Free without SO_REUSEADDR, as MPI needs: excludes ports in TIME_WAIT.
  HVDRUN_WIRE_FIELDS(reusable, unused)
};

}  // namespace hvdrun::protocol
