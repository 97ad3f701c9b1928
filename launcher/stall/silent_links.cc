#include "launcher/stall/silent_links.h"

#include <algorithm>
#include <map>
#include <set>

namespace hvdrun::launcher::stall {

std::vector<SilentLink> find_silent_links(const Inspection& inspection) {
  // Several hosts may have the same address, such as that of docker0.
  std::map<std::string, std::set<std::string>> owners;
  for (const InspectedRank& rank : inspection) {
    if (!rank.snapshot) continue;
    for (const std::string& address : rank.snapshot->addresses) owners[address].insert(rank.host);
  }
  std::map<std::pair<std::string, std::string>, SilentLink> by_ends;
  for (int rank = 0; rank < std::ssize(inspection); ++rank) {
    if (!inspection[rank].snapshot) continue;
    const std::string& from = inspection[rank].host;
    for (const std::string& address : inspection[rank].snapshot->silent_peers) {
      const std::set<std::string>& hosts = owners[address];
      if (hosts.contains(from)) continue;
      const bool is_known = hosts.size() == 1;
      const std::string& to = is_known ? *hosts.begin() : address;
      SilentLink& link =
          by_ends.try_emplace({from, to}, SilentLink{from, to, {}, is_known}).first->second;
      if (link.ranks.empty() || link.ranks.back() != rank) link.ranks.push_back(rank);
    }
  }
  std::vector<SilentLink> links;
  links.reserve(by_ends.size());
  for (auto& [ends, link] : by_ends) links.push_back(std::move(link));
  std::ranges::stable_partition(links, &SilentLink::is_inside_job);
  return links;
}

std::string common_host(const std::vector<SilentLink>& links) {
  if (links.empty() || !links.front().is_inside_job) return "";
  std::set<std::string> common{links.front().from, links.front().to};
  for (const SilentLink& link : links) {
    if (!link.is_inside_job) break;
    std::erase_if(common, [&](const auto& host) { return host != link.from && host != link.to; });
  }
  return common.size() == 1 ? *common.begin() : "";
}

}  // namespace hvdrun::launcher::stall
