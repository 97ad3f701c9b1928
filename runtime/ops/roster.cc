#include "runtime/ops/roster.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::runtime {
namespace {

std::vector<int> ranks_per_host(const Roster& roster) {
  std::vector<int> counts(roster.host_names.size());
  for (const int host : roster.host_of) ++counts[host];
  return counts;
}

}  // namespace

int index_in(const Members& members, int rank) {
  const auto found = std::lower_bound(members.begin(), members.end(), rank);
  return found != members.end() && *found == rank ? static_cast<int>(found - members.begin()) : -1;
}

Members Roster::everyone() const {
  Members ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Members Roster::neighbours_of(int rank) const {
  Members ranks;
  for (int other = 0; other < size(); ++other) {
    if (host_of[other] == host_of[rank]) ranks.push_back(other);
  }
  return ranks;
}

Position Roster::position_of(int rank) const {
  const std::vector<int> counts = ranks_per_host(*this);
  const int host = host_of[rank];
  const int local_rank = index_in(neighbours_of(rank), rank);
  const auto has_this_local_rank = [&](int count) { return count > local_rank; };
  const auto hosts_before = [&](auto end) {
    return static_cast<int>(std::count_if(counts.begin(), end, has_this_local_rank));
  };
  return {local_rank, counts[host], hosts_before(counts.begin() + host),
          hosts_before(counts.end())};
}

bool Roster::is_homogeneous() const {
  const std::vector<int> counts = ranks_per_host(*this);
  return std::all_of(counts.begin(), counts.end(), [&](int count) { return count == counts[0]; });
}

std::string Roster::describe(const Members& ranks) const {
  std::set<int> hosts;
  for (const int rank : ranks) hosts.insert(host_of[rank]);
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const int host : hosts) names.push_back(host_names[host]);
  return sformat("rank{} {} on {}", ranks.size() == 1 ? "" : "s", ranks_text(ranks),
                 short_list(names, 4));
}

std::string ranks_text(const Members& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : sformat("{}-{}", ranks[first], ranks[last]));
  }
  return short_list(runs, 12);
}

}  // namespace hvdrun::runtime
