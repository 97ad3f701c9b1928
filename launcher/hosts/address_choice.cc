#include "launcher/hosts/address_choice.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using Interface = device_probe::Interface;

Subnet subnet_of(const Interface& interface) {
  return Subnet::of(interface.address, interface.prefix_length).value_or(Subnet{});
}

/// What the hosts have in common, as a guide to which network is the cluster's.
struct AddressCounts {
  std::map<Subnet, int> hosts_in_subnet;
  std::map<std::string, int> hosts_with_address;

  explicit AddressCounts(const std::vector<AddressChoice::Host>& hosts) {
    for (const AddressChoice::Host& host : hosts) {
      std::set<Subnet> subnets;
      for (const Interface& interface : host.interfaces) {
        if (subnets.insert(subnet_of(interface)).second) ++hosts_in_subnet[subnet_of(interface)];
        ++hosts_with_address[interface.address];
      }
    }
  }
};

std::vector<Interface> ranked(const AddressChoice::Host& host, const InterfaceFilter& filter,
                              const AddressCounts& counts, bool alone) {
  std::vector<Interface> usable = host.interfaces;
  // A link-local IPv6 address means nothing without a zone, which differs from host to host.
  std::erase_if(usable, [&](const Interface& each) {
    return !each.up || (each.loopback && !alone) || (each.link_local && each.ipv6) ||
           !filter.preference(each);
  });
  // An address that several hosts share belongs to a container bridge. The subnet breaks ties, so
  // that all hosts sort alike.
  std::ranges::stable_sort(usable, {}, [&](const Interface& each) {
    return std::tuple(*filter.preference(each), !each.loopback,
                      counts.hosts_with_address.at(each.address) > 1, each.link_local, each.ipv6,
                      -counts.hosts_in_subnet.at(subnet_of(each)), -each.speed_mbps,
                      each.address != host.name, subnet_of(each));
  });
  if (usable.size() > AddressChoice::kMaxCandidates) usable.resize(AddressChoice::kMaxCandidates);
  return usable;
}

std::string inventory(const AddressChoice::Host& host) {
  std::vector<std::string> items;
  for (const Interface& each : host.interfaces) {
    if (each.link_local && each.ipv6) continue;
    items.push_back(sformat("{} {}{}", each.name, each.address, each.up ? "" : " (down)"));
  }
  return sformat("{} has {}", host.name, items.empty() ? "none" : short_list(items, 8));
}

}  // namespace

AddressChoice::AddressChoice(const std::vector<Host>& hosts, const InterfaceFilter& filter,
                             Calls calls)
    : calls_(calls) {
  const AddressCounts counts(hosts);
  std::vector<std::string> lacking;
  std::string inventories;
  for (const Host& host : hosts) names_.push_back(host.name);
  for (const Host& host : hosts) {
    const int callers = static_cast<int>(this->callers(std::ssize(candidates_)).size());
    std::vector<Candidate>& candidates = candidates_.emplace_back();
    for (Interface& interface : ranked(host, filter, counts, hosts.size() == 1)) {
      candidates.push_back({.interface = std::move(interface), .callers = callers});
    }
    if (hosts.size() > 1) open_candidates_ += candidates.size();
    if (!candidates.empty()) continue;
    lacking.push_back(host.name);
    if (lacking.size() <= 4) inventories += "\n  " + inventory(host);
  }
  if (lacking.empty()) return;
  const std::string subject =
      filter.text().empty() ? "there is" : sformat("--network-interface {} leaves", filter.text());
  throw InputError(
      sformat("{} no usable address on {}{}", subject, short_list(lacking), inventories));
}

std::vector<Interface> AddressChoice::candidates(int host) const {
  std::vector<Interface> interfaces;
  for (const Candidate& candidate : candidates_[host]) interfaces.push_back(candidate.interface);
  return interfaces;
}

std::vector<int> AddressChoice::callers(int host) const {
  const int hosts = static_cast<int>(names_.size());
  if (calls_ == Calls::kWithTheFirst && host > 0) return {0};
  const int count = calls_ == Calls::kWithTheFirst ? hosts - 1 : std::min(hosts - 1, kMaxCallers);
  std::vector<int> callers(count);
  // Spread over the whole list, since neighbours in it tend to share a rack.
  for (int i = 0; i < count; ++i) {
    callers[i] = (host + 1 + i * (hosts - 1) / count) % hosts;
  }
  return callers;
}

void AddressChoice::record(int caller, int host, int candidate, const std::string& error) {
  Candidate& tried = candidates_.at(host).at(candidate);
  if (!tried.answers.emplace(caller, error).second) return;
  if (!error.empty()) ++tried.failures;
  if (std::ssize(tried.answers) == tried.callers) --open_candidates_;
}

std::string AddressChoice::Candidate::error_of(int caller) const {
  const auto answer = answers.find(caller);
  return answer == answers.end() ? "No answer" : answer->second;
}

std::optional<std::vector<Interface>> AddressChoice::choice(WaitLimit wait_limit) const {
  const bool first_choice = candidates_.front().front().interface.ipv6;
  for (const bool ipv6 : {first_choice, !first_choice}) {
    std::vector<const Candidate*> best;
    for (const std::vector<Candidate>& candidates : candidates_) {
      const auto found = std::ranges::find_if(candidates, [&](const Candidate& each) {
        return each.interface.ipv6 == ipv6 &&
               (wait_limit == WaitLimit::kWait ? each.failures == 0 : each.confirmed());
      });
      if (found == candidates.end()) break;
      best.push_back(&*found);
    }
    if (best.size() < candidates_.size()) continue;
    if (!std::ranges::all_of(best, [&](const Candidate* each) { return each->confirmed(); })) break;
    std::vector<Interface> interfaces;
    interfaces.reserve(best.size());
    for (const Candidate* each : best) interfaces.push_back(each->interface);
    return interfaces;
  }
  return std::nullopt;
}

std::optional<Interface> AddressChoice::reached(int host) const {
  for (const Candidate& candidate : candidates_[host]) {
    if (candidate.confirmed()) return candidate.interface;
  }
  return std::nullopt;
}

const AddressChoice::Candidate& AddressChoice::most_reached(int host) const {
  return *std::ranges::max_element(candidates_[host], {}, [](const Candidate& each) {
    return each.answers.size() - each.failures;
  });
}

std::vector<std::pair<std::string, std::string>> AddressChoice::blocked_pairs() const {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (int host = 0; host < std::ssize(names_); ++host) {
    for (const int caller : callers(host)) {
      if (!most_reached(host).error_of(caller).empty())
        pairs.emplace_back(names_[caller], names_[host]);
    }
  }
  return pairs;
}

std::vector<std::string> AddressChoice::describe_blocked(const std::vector<int>& ports) const {
  std::vector<std::string> lines;
  for (int host = 0; host < std::ssize(names_); ++host) {
    if (reached(host)) continue;
    const Candidate& nearest = most_reached(host);
    HostFacts errors;
    for (const int caller : callers(host)) {
      const std::string error = nearest.error_of(caller);
      if (!error.empty()) errors.add(names_[caller], error);
    }
    for (const auto& [error, names] : errors.groups()) {
      lines.push_back(sformat("{} cannot reach {} at {} ({}), port {}: {}", names, names_[host],
                              nearest.interface.address, nearest.interface.name, ports[host],
                              error));
    }
  }
  if (lines.empty())
    lines.emplace_back("some can be reached only over IPv4, others only over IPv6");
  return lines;
}

}  // namespace hvdrun::launcher
