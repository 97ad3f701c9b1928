#include "launcher/elastic/membership/suspects.h"

#include <algorithm>
#include <tuple>

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

// How long an accused worker has to come back. One that was only unreachable may be in the middle
// of a long step, with no collective in which to learn that the round is over.
constexpr Duration kAfterStall = 1s;
constexpr Duration kAfterSilence = 30s;
// A link that fails twice within this time counts as broken, even if it passes the link check.
constexpr Duration kDoubt = 10min;

Link link_between(const std::string& one, const std::string& other) {
  return std::minmax(one, other);
}

}  // namespace

void Suspects::accuse(int witness, int accused, bool stalled) {
  if (!workers_.find(witness) || !workers_.find(accused)) return;
  if (accusations_.empty() && check_ == Check::kDone) check_ = Check::kNotAsked;
  accusations_.try_emplace(
      {accused, witness},
      Accusation{link_between(workers_.at(witness).slot.host, workers_.at(accused).slot.host),
                 stalled, pending_actions_.now + (stalled ? kAfterStall : kAfterSilence)});
}

void Suspects::links_checked(const std::vector<Link>& blocked) {
  check_ = Check::kDone;
  blocked_.clear();
  for (const auto& [one, other] : blocked) blocked_.insert(link_between(one, other));
}

std::optional<Suspects::Evictions> Suspects::decide_evictions(int round) {
  std::erase_if(accusations_, [&](const auto& entry) { return !workers_.find(entry.first.first); });
  if (accusations_.empty()) return Evictions{};
  if (check_ == Check::kNotAsked) {
    std::set<std::string> hosts;
    for (const auto& [workers, each] : accusations_)
      hosts.insert({each.link.first, each.link.second});
    pending_actions_.add(CheckLinks{hosts});
    check_ = Check::kRunning;
  }
  if (check_ == Check::kRunning) return std::nullopt;

  Evictions evictions{.cut_off = separate(std::exchange(blocked_, {}))};
  if (!evictions.cut_off.empty()) {
    std::erase_if(accusations_, [&](const auto& entry) {
      const auto& [one, other] = entry.second.link;
      return evictions.cut_off.contains(one) || evictions.cut_off.contains(other);
    });
    return evictions;
  }
  for (const auto& [workers, each] : accusations_) {
    const int accused = workers.first;
    if (workers_.at(accused).waiting() || is_last_to_hold_state(accused)) continue;
    if (!pending_actions_.due(each.hung_at)) return std::nullopt;
    evictions.hung.insert(accused);
  }
  std::set<Link> broken;
  for (const auto& [workers, each] : std::exchange(accusations_, {})) {
    if (evictions.hung.empty() && !each.stalled && fails_again(each.link, round))
      broken.insert(each.link);
  }
  evictions.cut_off = separate(broken);
  return evictions;
}

bool Suspects::fails_again(const Link& link, int round) {
  FlakyLink& flaky =
      flaky_links_.try_emplace(link, FlakyLink{round, pending_actions_.now}).first->second;
  if (pending_actions_.now - flaky.since > kDoubt) flaky = {round, pending_actions_.now};
  return flaky.round != round;
}

/// Such a worker is left to the elastic timeout, since the job cannot go on without it.
bool Suspects::is_last_to_hold_state(int accused) const {
  return workers_.at(accused).slot.holds_state &&
         std::ranges::none_of(workers_.members(), [&](int id) {
           const auto charge = accusations_.lower_bound({id, 0});
           const bool is_accused = charge != accusations_.end() && charge->first.first == id;
           return workers_.at(id).slot.holds_state && (!is_accused || workers_.at(id).waiting());
         });
}

/// Removes hosts until no broken link is left. The last host with the state stays. Of the others,
/// the host with the most broken links goes first. In a tie, a host whose workers have not come
/// back goes first, then a host without the state, then the smaller host, then the host with the
/// higher ranks.
std::map<std::string, std::set<std::string>> Suspects::separate(std::set<Link> links) const {
  struct KeepPriority {
    int holders = 0;
    int waiting = 0;
    int members = 0;
    int first_rank = 0;
  };
  std::map<std::string, KeepPriority> priorities;
  int holders = 0;
  for (const int id : workers_.members()) {
    const Worker& worker = workers_.at(id);
    KeepPriority& host = priorities[worker.slot.host];
    if (host.members++ == 0) host.first_rank = worker.slot.place.rank;
    host.waiting += worker.waiting();
    host.holders += worker.slot.holds_state;
    holders += worker.slot.holds_state;
  }
  std::erase_if(links, [&](const Link& link) {
    return link.first == link.second || !priorities.contains(link.first) ||
           !priorities.contains(link.second);
  });

  std::map<std::string, std::set<std::string>> leaving;
  while (!links.empty()) {
    std::map<std::string, std::set<std::string>> lost_peers;
    for (const auto& [one, other] : links) {
      lost_peers[one].insert(other);
      lost_peers[other].insert(one);
    }
    const auto worst = std::ranges::max_element(lost_peers, {}, [&](const auto& entry) {
      const KeepPriority& host = priorities.at(entry.first);
      const bool state_survives = holders == 0 || host.holders < holders;
      return std::tuple(state_survives, entry.second.size(), host.waiting == 0, host.holders == 0,
                        -host.members, host.first_rank);
    });
    const std::string name = worst->first;
    holders -= priorities.at(name).holders;
    leaving.insert(*worst);
    std::erase_if(links,
                  [&](const Link& link) { return link.first == name || link.second == name; });
  }
  return leaving;
}

}  // namespace hvdrun::elastic
