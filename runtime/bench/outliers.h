#pragma once

#include <string>
#include <vector>

#include "runtime/bench/figures.h"

namespace hvdrun::bench {

struct Finding {
  std::vector<std::string> hosts;  ///< one host, or the two ends of a link
  std::string text;
};

/// Finds the hosts and links that are far slower than the best quarter of their kind: under half
/// the rate, or over three times the round trip. If a host has several links and all are slow, the
/// host is reported instead of its links.
std::vector<Finding> find_slow(const Figures& figures);

}  // namespace hvdrun::bench
