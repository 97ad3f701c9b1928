#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"

/// The measurements of `hvdrun bench`. Times are in seconds, and rates in bytes per second.
namespace hvdrun::bench {

struct HostFigures {
  std::string name;
  double copy_rate = 0;
  HVDRUN_WIRE_FIELDS(name, copy_rate)
};

/// The figures of one TCP connection. `first` and `second` are indices into Figures::hosts.
struct LinkFigures {
  int32_t first = 0;
  int32_t second = 0;
  double round_trip = 0;
  double rate = 0;  ///< The rate of the slower direction.
  HVDRUN_WIRE_FIELDS(first, second, round_trip, rate)
};

struct AllreduceFigures {
  int64_t bytes = 0;
  double time = 0;
  HVDRUN_WIRE_FIELDS(bytes, time)
};

inline constexpr std::string_view kHostMemoryRoute = "host memory";

struct GpuFigures {
  int ranks = 0;
  /// "NCCL", "RCCL" or kHostMemoryRoute. It is empty for one rank, and after an error.
  std::string route;
  std::vector<AllreduceFigures> allreduces;
  /// The hosts that have no NVIDIA or AMD GPU.
  std::vector<std::string> hosts_left_out;
  /// Why there are no figures, or empty.
  std::string error;
};

struct Figures {
  int ranks = 0;
  std::string controller;
  std::vector<AllreduceFigures> allreduces;
  std::vector<HostFigures> hosts;
  std::vector<LinkFigures> links;
  std::optional<GpuFigures> gpu;
};

/// The bus bandwidth as nccl-tests defines it: the rate on each rank's link in an ideal ring.
/// Unlike size divided by time, it can be compared with the link's speed at any number of ranks.
double bus_rate(const AllreduceFigures& allreduce, int ranks);

std::vector<LinkFigures> links_of(int host, const Figures& figures);
/// Returns the median of each figure. `links` must not be empty.
LinkFigures typical(std::vector<LinkFigures> links);

std::string time_text(double seconds);
std::string rate_text(double rate);

}  // namespace hvdrun::bench
