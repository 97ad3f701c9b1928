#include "runtime/bench/outliers.h"

#include <algorithm>
#include <functional>

#include "base/format.h"

namespace hvdrun::bench {
namespace {

/// A busy core adds this much to a round trip, and it does not slow training.
constexpr double kRoundTripNoise = 200e-6;

/// The best quartile. The median would not do: with three hosts, one bad host spoils most links.
template <typename Item, typename Better>
double best_quarter(const std::vector<Item>& items, double Item::* field, Better better) {
  std::vector<double> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(item.*field);
  std::sort(values.begin(), values.end(), better);
  return values.empty() ? 0 : values[values.size() / 4];
}

void find_slow_links(const Figures& figures, std::vector<Finding>& findings) {
  const double rate = best_quarter(figures.links, &LinkFigures::rate, std::greater());
  const double round_trip = best_quarter(figures.links, &LinkFigures::round_trip, std::less());
  const auto is_slow = [&](const LinkFigures& link) {
    return link.rate < rate / 2 || link.round_trip > 3 * round_trip + kRoundTripNoise;
  };
  const auto comparison = [&](const LinkFigures& link) {
    return sformat("{} and {}, where good links have {} and {}", rate_text(link.rate),
                   time_text(link.round_trip), rate_text(rate), time_text(round_trip));
  };

  std::vector<bool> named(figures.hosts.size());
  for (int host = 0; host < std::ssize(figures.hosts); ++host) {
    const std::vector<LinkFigures> own = links_of(host, figures);
    named[host] = own.size() > 1 && std::all_of(own.begin(), own.end(), is_slow);
    if (!named[host]) continue;
    const std::string& name = figures.hosts[host].name;
    findings.push_back(
        {{name}, sformat("{}: all of its links are slow: {}", name, comparison(typical(own)))});
  }
  for (const LinkFigures& link : figures.links) {
    if (!is_slow(link) || named[link.first] || named[link.second]) continue;
    const std::string& first = figures.hosts[link.first].name;
    const std::string& second = figures.hosts[link.second].name;
    findings.push_back(
        {{first, second},
         sformat("the link between {} and {}: {}", first, second, comparison(link))});
  }
}

}  // namespace

std::vector<Finding> find_slow(const Figures& figures) {
  std::vector<Finding> findings;
  const double usual = best_quarter(figures.hosts, &HostFigures::copy_rate, std::greater());
  for (const HostFigures& host : figures.hosts) {
    if (host.copy_rate >= usual / 2) continue;
    findings.push_back({{host.name},
                        sformat("{}: it copies memory at {}, where good hosts reach {}", host.name,
                                rate_text(host.copy_rate), rate_text(usual))});
  }
  find_slow_links(figures, findings);
  return findings;
}

}  // namespace hvdrun::bench
