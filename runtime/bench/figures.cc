#include "runtime/bench/figures.h"

#include <algorithm>

#include "base/format.h"

namespace hvdrun::bench {

std::vector<LinkFigures> links_of(int host, const Figures& figures) {
  std::vector<LinkFigures> own = figures.links;
  std::erase_if(own, [&](const auto& link) { return link.first != host && link.second != host; });
  return own;
}

LinkFigures typical(std::vector<LinkFigures> links) {
  const auto median = [&](double LinkFigures::* field) {
    std::ranges::sort(links, {}, field);
    return links[links.size() / 2].*field;
  };
  return {.round_trip = median(&LinkFigures::round_trip), .rate = median(&LinkFigures::rate)};
}

double bus_rate(const AllreduceFigures& allreduce, int ranks) {
  return static_cast<double>(allreduce.bytes) / allreduce.time * 2 * (ranks - 1) / ranks;
}

std::string time_text(double seconds) {
  return seconds < 1e-3 ? sformat("{:.1f} us", seconds * 1e6) : sformat("{:.2f} ms", seconds * 1e3);
}

std::string rate_text(double rate) {
  return rate < 1e9 ? sformat("{:.1f} MB/s", rate / 1e6) : sformat("{:.2f} GB/s", rate / 1e9);
}

}  // namespace hvdrun::bench
