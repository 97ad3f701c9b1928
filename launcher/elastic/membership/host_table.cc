#include "launcher/elastic/membership/host_table.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

// A host that has done well for this long starts again from the shortest cool-down.
constexpr Duration kForgiveness = 10min;
// A preemption notice comes up to this long before shutdown. The host must not rejoin meanwhile.
constexpr Duration kPreemptionNotice = 2min;
// For a host that has held the job up twice, however short the cool-down range is.
constexpr Duration kRepeatedStall = 1h;

}  // namespace

void HostTable::list(std::vector<std::string> names) {
  listed_ = std::move(names);
  for (auto& [name, host] : hosts_) host.listed = false;
  for (const std::string& name : listed_) hosts_[name].listed = true;
}

HostTable::Host* HostTable::connected(const std::string& name) {
  const auto found = hosts_.find(name);
  const bool is_connected = found != hosts_.end() && found->second.state != Host::State::kAbsent;
  return is_connected ? &found->second : nullptr;
}

void HostTable::set_ready(const std::string& name, int slots) {
  Host* const host = connected(name);
  if (!host) return;
  host->state = Host::State::kReady;
  host->slots = slots;
}

void HostTable::set_preempted(const std::string& name) {
  if (Host* const host = connected(name)) host->preempted = true;
}

bool HostTable::drop(const std::string& name) {
  Host* const host = connected(name);
  if (!host) return false;
  host->state = Host::State::kAbsent;
  host->preempted = host->cut_off = false;
  pending_actions_.add(Release{name});
  return true;
}

Duration HostTable::cool_down(const std::string& name) {
  Host& host = hosts_.at(name);
  const TimePoint now = pending_actions_.now;
  // The workers of a host often fail together, which is one failure.
  if (host.failures > 0 && now < host.cool_until) return host.cool_until - now;
  if (now - host.cool_until > kForgiveness) host.failures = 0;
  const double factor = std::exp2(++host.failures) + std::uniform_real_distribution()(random_);
  const Duration pause = from_seconds(std::min(factor * to_seconds(options_.shortest_cooldown),
                                               to_seconds(options_.longest_cooldown)));
  host.cool_until = now + pause;
  return pause;
}

/// Records a stall, and bars the host if it only recently returned after an earlier stall.
bool HostTable::stalls_again(Host& host) const {
  const TimePoint now = pending_actions_.now;
  const auto last = std::exchange(host.last_stall, now);
  const TimePoint back_since = std::max(host.cool_until, host.barred_until);
  if (!last || *last == now || now - back_since > kForgiveness) return false;
  host.barred_until = now + std::max(kRepeatedStall, options_.longest_cooldown);
  return true;
}

void HostTable::bar(const std::string& name) {
  Host& host = hosts_.at(name);
  if (!stalls_again(host)) {
    host.barred_until =
        std::max(host.barred_until, pending_actions_.now + options_.longest_cooldown);
  }
  cool_down(name);
}

void HostTable::cut_off(const std::string& name, const std::set<std::string>& peers) {
  Host& host = hosts_.at(name);
  host.cut_off = true;
  host.must_reach.insert(peers.begin(), peers.end());
  stalls_again(host);
  cool_down(name);
}

bool HostTable::lift_bars() {
  bool any = false;
  for (auto& [name, host] : hosts_) {
    if (host.barred_until <= pending_actions_.now) continue;
    host.barred_until = pending_actions_.now;
    any = true;
  }
  return any;
}

bool HostTable::may_start(const Host& host) {
  return pending_actions_.due(std::max(host.cool_until, host.barred_until));
}

void HostTable::reconcile(const std::set<std::string>& occupied, bool growing) {
  for (auto& [name, host] : hosts_) {
    if (host.state == Host::State::kAbsent || exclusion_reason(name).empty()) continue;
    if (occupied.contains(name)) continue;
    if (host.preempted) {
      host.cool_until =
          pending_actions_.now +
          std::clamp(kPreemptionNotice, options_.shortest_cooldown, options_.longest_cooldown);
    }
    drop(name);
  }
  // A host that is listed anew is a new host, whatever happened under its name.
  std::erase_if(hosts_, [](const auto& entry) {
    return !entry.second.listed && entry.second.state == Host::State::kAbsent;
  });
  for (const std::string& name : listed_) {
    Host& host = hosts_.at(name);
    if (!growing || host.state != Host::State::kAbsent || !may_start(host)) continue;
    host.state = Host::State::kConnecting;
    pending_actions_.add(Connect{name, host.must_reach});
  }
}

std::string HostTable::exclusion_reason(const std::string& name) const {
  const auto found = hosts_.find(name);
  if (found != hosts_.end() && found->second.preempted) return "its agent got SIGTERM";
  if (found == hosts_.end() || !found->second.listed) return "it is no longer listed";
  return found->second.cut_off ? "it cannot reach the others" : "";
}

std::vector<std::string> HostTable::usable() {
  std::vector<std::string> names;
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    if (host.state == Host::State::kReady && exclusion_reason(name).empty() && may_start(host)) {
      names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> HostTable::connecting() const {
  std::vector<std::string> names;
  for (const auto& [name, host] : hosts_) {
    if (host.state == Host::State::kConnecting) names.push_back(name);
  }
  return names;
}

bool HostTable::all_ready() const {
  return !hosts_.empty() && std::ranges::all_of(hosts_, [](const auto& entry) {
    return entry.second.state == Host::State::kReady;
  });
}

}  // namespace hvdrun::elastic
