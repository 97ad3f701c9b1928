#include "launcher/hosts/layout.h"

#include <map>

#include "base/log.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

std::string source_of(const JobSpec& spec) {
  return spec.hosts_source.empty() ? "the host list" : spec.hosts_source;
}

/// The listed hosts by agent, with later names of a machine folded into its first.
std::map<int, discovery::Host> distinct_machines(const JobSpec& spec, const Fleet& fleet) {
  std::map<int, discovery::Host> machines;
  const std::vector<int> first = first_on_same_machine(fleet);
  for (int agent = 0; agent < fleet.size(); ++agent) {
    if (machines.emplace(first[agent], fleet.host(agent)).second) continue;
    discovery::merge_into(machines[first[agent]], fleet.host(agent));
    if (!spec.verbose) continue;
    announce(sformat("{} is the same machine as {}", fleet.host(agent).name,
                     fleet.host(first[agent]).name));
  }
  return machines;
}

}  // namespace

std::vector<discovery::Host> hosts_to_reach(const JobSpec& spec) {
  if (spec.hosts.empty()) return {{.name = "localhost", .slots = spec.num_proc}};
  std::vector<discovery::Host> hosts;
  std::vector<discovery::HostSlots> listed;
  bool all_known = true;
  int64_t certain_slots = 0;
  for (const discovery::Host& host : spec.hosts) {
    if (spec.num_proc && certain_slots >= *spec.num_proc) break;
    listed.push_back({host.name, host.slots.value_or(0)});
    if (host.slots == 0) continue;
    hosts.push_back(host);
    if (host.slots && !discovery::restricts_gpus(host)) {
      certain_slots += *host.slots;
    } else {
      all_known = false;
    }
  }
  if (all_known) discovery::plan_ranks(listed, spec.num_proc, source_of(spec));
  return hosts;
}

std::vector<int> first_on_same_machine(const Fleet& fleet) {
  std::map<std::string, int> by_identity;
  std::vector<int> first;
  for (int agent = 0; agent < fleet.size(); ++agent) {
    const std::string& identity = fleet[agent].report().identity;
    first.push_back(identity.empty() ? agent : by_identity.emplace(identity, agent).first->second);
  }
  return first;
}

JobHost job_host(const JobSpec& spec, const discovery::Host& listed,
                 const protocol::HostReport& report) {
  JobHost host{
      .name = listed.name, .report = report, .gpus_restricted = discovery::restricts_gpus(listed)};
  const auto found = device_probe::gpus_for(spec.device, report.devices);
  const int gpu_count = static_cast<int>(found.size());
  for (const int gpu : discovery::usable_gpus(listed, gpu_count)) host.gpus.push_back(found[gpu]);
  host.ranks = discovery::slot_count(listed, gpu_count);
  return host;
}

Layout lay_out(const JobSpec& spec, Fleet& fleet) {
  Layout layout;
  std::vector<discovery::HostSlots> slots;
  std::map<std::string, int> name_uses;
  for (const auto& [agent, listed] : distinct_machines(spec, fleet)) {
    // One name can lead to several machines, through different ports.
    const int use = ++name_uses[listed.name];
    JobHost host = job_host(spec, listed, fleet[agent].report());
    host.agent = agent;
    if (use > 1) host.name += sformat("-{}", use);
    if (host.ranks == 0) continue;
    slots.push_back({host.name, std::exchange(host.ranks, 0)});
    layout.hosts.push_back(std::move(host));
  }

  layout.plan = discovery::plan_ranks(slots, spec.num_proc, source_of(spec));
  layout.hosts.resize(layout.plan.back().host + 1);
  std::vector<bool> used(fleet.size());
  for (const discovery::Placement& place : layout.plan) {
    layout.hosts[place.host].ranks = place.local_size;
    used[layout.hosts[place.host].agent] = true;
  }
  for (int agent = 0; agent < fleet.size(); ++agent) {
    if (!used[agent]) fleet[agent].end();
  }

  check_hosts(spec, layout);
  return layout;
}

}  // namespace hvdrun::launcher
