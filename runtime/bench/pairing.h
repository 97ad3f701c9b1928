#pragma once

#include <algorithm>
#include <optional>

/// Pairs the hosts in a round-robin schedule, so that each host has at most one partner per round.
namespace hvdrun::bench {

/// With up to ten hosts, every pair is measured. With more, only a sample of the pairs is, which
/// keeps the time constant.
inline int round_count(int hosts) { return hosts < 2 ? 0 : std::min(hosts - 1 + hosts % 2, 9); }

inline std::optional<int> partner_of(int host, int round, int hosts) {
  const int last = hosts - 1 + hosts % 2;  // With an odd count, this host's partner sits out.
  const int partner = host == last    ? round
                      : host == round ? last
                                      : (2 * round - host + last) % last;
  return partner < hosts ? std::optional(partner) : std::nullopt;
}

}  // namespace hvdrun::bench
