#include "launcher/hosts/lineup.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <map>
#include <tuple>

namespace hvdrun::launcher {
namespace {

/// An entry of the new lineup. A null `host` marks a gap.
struct LineupEntry {
  const Candidate* host = nullptr;
  int ranks = 0;
};

using Spares = std::deque<const Candidate*>;

const Candidate* take(Spares& spares) {
  const Candidate* const first = spares.front();
  spares.pop_front();
  return first;
}

void close_gaps(std::vector<LineupEntry>& entries) {
  for (size_t i = 0; i < entries.size(); ++i) {
    while (i < entries.size() && !entries[i].host) {
      entries[i] = entries.back();
      entries.pop_back();
    }
  }
}

/// Uses the free slots of the last hosts first, which renumbers the fewest ranks.
void add_ranks(std::vector<LineupEntry>& entries, Spares& spares, int wanted) {
  for (const LineupEntry& entry : entries) wanted -= entry.ranks;
  for (size_t i = entries.size(); i-- > 0;) {
    const int more = std::min(wanted, entries[i].host->slots - entries[i].ranks);
    entries[i].ranks += more;
    wanted -= more;
  }
  while (wanted > 0 && !spares.empty()) {
    const Candidate* const host = take(spares);
    entries.push_back({host, std::min(wanted, host->slots)});
    wanted -= entries.back().ranks;
  }
}

void spread_ranks(std::vector<LineupEntry>& entries, int wanted) {
  for (LineupEntry& entry : entries) entry.ranks = 0;
  for (int before = 0; wanted > 0 && wanted != before;) {
    before = wanted;
    for (LineupEntry& entry : entries) {
      if (wanted == 0 || entry.ranks == entry.host->slots) continue;
      ++entry.ranks;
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
  std::vector<LineupEntry> entries;
  for (const auto& [name, ranks] : previous) {
    const Candidate* const holder = holders.at(name);
    const bool gives_way = holder && holder->doubtful && !spares.empty() &&
                           !spares.front()->doubtful && spares.front()->slots >= ranks;
    if (holder && !gives_way) {
      entries.push_back({holder, std::min(ranks, holder->slots)});
      continue;
    }
    if (holder) spares.push_back(holder);
    if (spares.empty()) entries.emplace_back();
    for (int open = ranks; open > 0 && !spares.empty();) {
      const Candidate* const host = take(spares);
      entries.push_back({host, std::min(open, host->slots)});
      open = counts_ranks ? open - entries.back().ranks : 0;
    }
  }
  close_gaps(entries);

  if (counts_ranks) {
    add_ranks(entries, spares, *demand.ranks);
  } else {
    while (entries.size() < most_hosts(demand) && !spares.empty())
      entries.push_back({take(spares)});
    for (LineupEntry& entry : entries) entry.ranks = entry.host->slots;
    if (demand.ranks) spread_ranks(entries, *demand.ranks);
  }
  Lineup lineup;
  lineup.reserve(entries.size());
  for (const LineupEntry& entry : entries) lineup.push_back({entry.host->name, entry.ranks});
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
  // Among equal partners, pick the last, since rank 0 often has extra work.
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
