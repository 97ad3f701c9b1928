#include "launcher/hosts/lineup.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <map>
#include <tuple>

namespace hvdrun::launcher {
namespace {

/// A host of the new lineup. Without a host it is a gap.
struct Place {
  const Candidate* host = nullptr;
  int ranks = 0;
};

using Spares = std::deque<const Candidate*>;

const Candidate* take(Spares& spares) {
  const Candidate* const first = spares.front();
  spares.pop_front();
  return first;
}

void close_gaps(std::vector<Place>& places) {
  for (size_t i = 0; i < places.size(); ++i) {
    while (i < places.size() && !places[i].host) {
      places[i] = places.back();
      places.pop_back();
    }
  }
}

/// Uses the free slots of the last hosts first, which renumbers the fewest ranks.
void add_ranks(std::vector<Place>& places, Spares& spares, int wanted) {
  for (const Place& place : places) wanted -= place.ranks;
  for (size_t i = places.size(); i-- > 0;) {
    const int more = std::min(wanted, places[i].host->slots - places[i].ranks);
    places[i].ranks += more;
    wanted -= more;
  }
  while (wanted > 0 && !spares.empty()) {
    const Candidate* const host = take(spares);
    places.push_back({host, std::min(wanted, host->slots)});
    wanted -= places.back().ranks;
  }
}

void spread_ranks(std::vector<Place>& places, int wanted) {
  for (Place& place : places) place.ranks = 0;
  for (int before = 0; wanted > 0 && wanted != before;) {
    before = wanted;
    for (Place& place : places) {
      if (wanted == 0 || place.ranks == place.host->slots) continue;
      ++place.ranks;
      --wanted;
    }
  }
}

size_t most_hosts(const Demand& demand) {
  return std::min(demand.hosts ? demand.hosts->most : INT_MAX, demand.ranks.value_or(INT_MAX));
}

Lineup fill_once(const Demand& demand, const Lineup& previous,
                 const std::vector<Candidate>& candidates) {
  std::map<std::string, const Candidate*> holders;
  for (const discovery::HostSlots& host : previous) holders[host.name] = nullptr;
  Spares spares;
  for (const Candidate& candidate : candidates) {
    if (candidate.slots == 0) continue;
    const auto holder = holders.find(candidate.name);
    holder != holders.end() ? void(holder->second = &candidate) : spares.push_back(&candidate);
  }
  std::ranges::stable_partition(spares, [](const Candidate* host) { return !host->doubtful; });

  const bool counts_ranks = demand.ranks && !demand.hosts;
  std::vector<Place> places;
  for (const auto& [name, ranks] : previous) {
    const Candidate* const holder = holders.at(name);
    const bool gives_way = holder && holder->doubtful && !spares.empty() &&
                           !spares.front()->doubtful && spares.front()->slots >= ranks;
    if (holder && !gives_way) {
      places.push_back({holder, std::min(ranks, holder->slots)});
      continue;
    }
    if (holder) spares.push_back(holder);
    if (spares.empty()) places.emplace_back();
    for (int open = ranks; open > 0 && !spares.empty();) {
      const Candidate* const host = take(spares);
      places.push_back({host, std::min(open, host->slots)});
      open = counts_ranks ? open - places.back().ranks : 0;
    }
  }
  close_gaps(places);

  if (counts_ranks) {
    add_ranks(places, spares, *demand.ranks);
  } else {
    while (places.size() < most_hosts(demand) && !spares.empty()) places.push_back({take(spares)});
    for (Place& place : places) place.ranks = place.host->slots;
    if (demand.ranks) spread_ranks(places, *demand.ranks);
  }
  Lineup lineup;
  lineup.reserve(places.size());
  for (const Place& place : places) lineup.push_back({place.host->name, place.ranks});
  return lineup;
}

}  // namespace

bool Demand::is_met_by(const Lineup& lineup) const {
  return std::ssize(lineup) >= (hosts ? hosts->least : 1) &&
         (!ranks || rank_count(lineup) == *ranks);
}

bool Demand::is_filled_by(const Lineup& lineup) const {
  return is_met_by(lineup) && (!hosts || lineup.size() >= most_hosts(*this));
}

Lineup fill_lineup(const Demand& demand, const Lineup& previous,
                   std::vector<Candidate> candidates) {
  for (;;) {
    Lineup lineup = fill_once(demand, previous, candidates);
    // A doubtful host that is needed anyway may as well keep its own place.
    bool is_final = true;
    for (Candidate& host : candidates) {
      if (!host.doubtful || !has_host(previous, host.name) || !has_host(lineup, host.name))
        continue;
      host.doubtful = is_final = false;
    }
    if (is_final) return lineup;
  }
}

void move_host(Lineup& lineup, const std::string& name) {
  const auto host = std::ranges::find(lineup, name, &discovery::HostSlots::name);
  if (host == lineup.end()) return;
  // Of equals it takes the last, since rank 0 often has work of its own.
  const auto partner = std::ranges::max_element(lineup, {}, [&](const auto& other) {
    return std::tuple(other.name != name, other.slots == host->slots, &other);
  });
  std::iter_swap(host, partner);
}

int rank_count(const Lineup& lineup) {
  int64_t ranks = 0;
  for (const discovery::HostSlots& host : lineup) ranks += host.slots;
  return static_cast<int>(std::min<int64_t>(ranks, INT_MAX));
}

bool has_host(const Lineup& lineup, const std::string& name) {
  return std::ranges::find(lineup, name, &discovery::HostSlots::name) != lineup.end();
}

}  // namespace hvdrun::launcher
