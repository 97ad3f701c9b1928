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
// A link that fails twice within this time is broken, whatever the hosts' calls show.
constexpr Duration kDoubt = 10min;

Link link_between(const std::string& one, const std::string& other) {
  return std::minmax(one, other);
}

}  // namespace

void Suspects::accuse(int witness, int accused, bool stalled) {
  if (!workers_.find(witness) || !workers_.find(accused)) return;
  if (accusations_.empty() && !std::exchange(checking_, true)) agenda_.add(CheckLinks{});
  accusations_.push_back(
      {witness, accused,
       link_between(workers_.at(witness).slot.host, workers_.at(accused).slot.host),
       agenda_.now + (stalled ? kAfterStall : kAfterSilence)});
}

void Suspects::links_checked(const std::vector<Link>& blocked) {
  checking_ = false;
  blocked_.clear();
  for (const auto& [one, other] : blocked) blocked_.insert(link_between(one, other));
}

std::optional<Suspects::Verdict> Suspects::judge() {
  std::erase_if(accusations_, [&](const Accusation& each) { return !workers_.find(each.accused); });
  if (accusations_.empty()) return Verdict{};
  if (checking_) return std::nullopt;

  Verdict verdict{.cut_off = separate(std::exchange(blocked_, {}))};
  std::set<Link> again;
  std::set<Link> doubted;
  for (const Accusation& each : accusations_) {
    if (!verdict.cut_off.empty()) break;
    if (workers_.at(each.accused).waiting()) {
      const bool lately =
          doubted_.contains(each.link) && agenda_.now - doubted_[each.link] < kDoubt;
      (lately ? again : doubted).insert(each.link);
    } else if (!agenda_.due(each.hung_at)) {
      return std::nullopt;
    } else if (std::ranges::count(verdict.hung, each.accused) == 0) {
      verdict.hung.push_back(each.accused);
    }
  }
  if (verdict.cut_off.empty() && verdict.hung.empty()) verdict.cut_off = separate(again);
  for (const Link& link : doubted) doubted_[link] = agenda_.now;
  accusations_.clear();
  return verdict;
}

/// The host with the most broken links goes first, and of equals the one whose loss costs least.
std::map<std::string, std::set<std::string>> Suspects::separate(std::set<Link> links) const {
  struct Worth {
    int holders = 0;
    int waiting = 0;
    int members = 0;
    int first_rank = 0;
  };
  std::map<std::string, Worth> worth;
  int holders = 0;
  for (const int id : workers_.members()) {
    const Worker& worker = workers_.at(id);
    Worth& host = worth[worker.slot.host];
    if (host.members++ == 0) host.first_rank = worker.slot.place.rank;
    host.waiting += worker.waiting();
    host.holders += worker.slot.holds_state;
    holders += worker.slot.holds_state;
  }
  std::erase_if(links, [&](const Link& link) {
    return link.first == link.second || !worth.contains(link.first) || !worth.contains(link.second);
  });

  std::map<std::string, std::set<std::string>> leaving;
  while (!links.empty()) {
    std::map<std::string, std::set<std::string>> lost_peers;
    for (const auto& [one, other] : links) {
      lost_peers[one].insert(other);
      lost_peers[other].insert(one);
    }
    const auto worst = std::ranges::max_element(lost_peers, {}, [&](const auto& entry) {
      const Worth& host = worth.at(entry.first);
      const bool state_survives = holders == 0 || host.holders < holders;
      return std::tuple(state_survives, entry.second.size(), host.waiting == 0, host.holders == 0,
                        -host.members, host.first_rank);
    });
    const std::string name = worst->first;
    holders -= worth.at(name).holders;
    leaving.insert(*worst);
    std::erase_if(links,
                  [&](const Link& link) { return link.first == name || link.second == name; });
  }
  return leaving;
}

}  // namespace hvdrun::elastic
