#include "launcher/hosts/host_names.h"

#include <algorithm>
#include <set>

namespace hvdrun::launcher {

std::string distinct_name(const std::string& name, size_t use) {
  return use == 1 ? name : name + "-" + std::to_string(use);
}

void HostNames::list(const std::vector<discovery::Host>& hosts) {
  listed_.clear();
  std::set<std::string> names;
  for (const discovery::Host& host : hosts) {
    if (host.slots == 0) continue;
    auto& ports = ports_[host.name];
    const size_t index = std::ranges::find(ports, host.port) - ports.begin();
    if (index == ports.size()) ports.push_back(host.port);
    names.insert(listed_.emplace_back(distinct_name(host.name, index + 1), host).first);
  }
  std::erase_if(aliases_, [&](const auto& entry) { return !names.contains(entry.first); });
  merge();
}

void HostNames::fold(const std::string& alias, const std::string& name,
                     const std::string& identity) {
  for (auto& [other, target] : aliases_) {
    if (target.name == alias) target.name = name;
  }
  aliases_[alias] = {name, identity};
  merge();
}

bool HostNames::confirm(const std::string& name, const std::string& identity) {
  const size_t wrong = std::erase_if(aliases_, [&](const auto& entry) {
    return entry.second.name == name && entry.second.identity != identity;
  });
  if (wrong > 0) merge();
  return wrong > 0;
}

void HostNames::merge() {
  names_.clear();
  machines_.clear();
  for (const auto& [listed_name, host] : listed_) {
    const auto alias = aliases_.find(listed_name);
    const std::string& name = alias != aliases_.end() ? alias->second.name : listed_name;
    if (machines_.emplace(name, host).second) {
      names_.push_back(name);
    } else {
      discovery::merge_into(machines_[name], host);
    }
  }
}

bool HostNames::comes_before(const std::string& name, const std::string& other) const {
  return std::ranges::find(names_, name) < std::ranges::find(names_, other);
}

const discovery::Host* HostNames::find(const std::string& name) const {
  const auto found = machines_.find(name);
  return found != machines_.end() ? &found->second : nullptr;
}

}  // namespace hvdrun::launcher
