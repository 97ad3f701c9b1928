#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"

/// `hvdrun bench`: the program that its ranks run. Times are in seconds, rates in bytes a second.
namespace hvdrun::bench {

struct HostFigures {
  std::string name;
  double copy_rate = 0;
  HVDRUN_WIRE_FIELDS(name, copy_rate)
};

/// Of one TCP connection between two hosts, given by their positions.
struct LinkFigures {
  int32_t first = 0;
  int32_t second = 0;
  double round_trip = 0;
  double rate = 0;  ///< of the slower direction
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

/// What each rank's link carries in an ideal ring, as nccl-tests define it. Unlike the size over
/// the time, it can be compared with the link's speed at any number of ranks.
double bus_rate(const AllreduceFigures& allreduce, int ranks);

std::vector<LinkFigures> links_of(int host, const Figures& figures);
/// The median of each figure. There must be a link.
LinkFigures typical(std::vector<LinkFigures> links);

std::string time_text(double seconds);
std::string rate_text(double rate);

}  // namespace hvdrun::bench
