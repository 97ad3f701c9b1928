#include "launcher/hosts/layout.h"

#include <csignal>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "launcher/hosts/batch_share.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/hosts/host_names.h"
#include "launcher/hosts/host_pool.h"
#include "launcher/hosts/lineup.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

std::string source_of(const JobSpec& spec) {
  return spec.hosts_source.empty() ? "the host list" : spec.hosts_source;
}

/// The listed hosts by agent. Entries that name the same machine are merged into the first of them.
std::map<int, discovery::Host> distinct_machines(const JobSpec& spec, HostPool& pool) {
  std::map<int, discovery::Host> machines;
  const std::vector<int> first = first_on_same_machine(pool);
  for (const auto& [number, agent] : pool.agents()) {
    if (machines.emplace(first[number], agent.listed).second) continue;
    discovery::merge_into(machines[first[number]], agent.listed);
    if (!spec.verbose) continue;
    announce(sformat("{} is the same machine as {}", agent.name, pool[first[number]].name));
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
    const bool has_enough = spec.host_count ? std::ssize(hosts) == spec.host_count->most
                                            : spec.num_proc && certain_slots >= *spec.num_proc;
    if (has_enough) break;
    listed.push_back({host.name, host.slots.value_or(0)});
    if (host.slots == 0) continue;
    hosts.push_back(host);
    if (host.slots && !discovery::restricts_gpus(host)) {
      certain_slots += *host.slots;
    } else {
      all_known = false;
    }
  }
  if (all_known) plan_job(spec, listed);
  return hosts;
}

discovery::RankPlan plan_job(const JobSpec& spec, const std::vector<discovery::HostSlots>& hosts) {
  if (!spec.host_count) return discovery::plan_ranks(hosts, spec.num_proc, source_of(spec));
  const int least = spec.host_count->least;
  if (spec.num_proc && *spec.num_proc < least) {
    throw InputError(sformat("-np {} is too few for the {} of --nnodes", *spec.num_proc,
                             count_of(least, "host")));
  }
  std::vector<Candidate> candidates;
  std::vector<std::string> names;
  for (const auto& [name, slots] : hosts) {
    candidates.push_back({std::to_string(candidates.size()), slots});
    if (slots > 0) names.push_back(name);
  }
  if (std::ssize(names) < least) {
    throw InputError(
        sformat("--nnodes asks for {}, but {} has {}{}\n  Add hosts, or lower --nnodes.",
                count_of(least, "host"), source_of(spec), names.size(),
                names.empty() ? "" : ": " + short_list(names)));
  }
  // Listed names need not differ, so the candidates go by their positions.
  std::vector<discovery::HostSlots> used;
  for (const auto& [position, ranks] :
       fill_lineup({spec.num_proc, spec.host_count}, {}, candidates)) {
    const size_t index = std::stoul(position);
    while (used.size() <= index) used.push_back({hosts[used.size()].name, 0});
    used[index].slots = ranks;
  }
  return discovery::plan_ranks(
      used, spec.num_proc,
      used.size() < hosts.size() ? "what --nnodes takes of " + source_of(spec) : source_of(spec));
}

std::vector<int> first_on_same_machine(const HostPool& pool) {
  std::map<std::string, int> by_identity;
  std::vector<int> first;
  for (const auto& [number, agent] : pool.agents()) {
    const std::string& identity = agent.connection->report().identity;
    first.push_back(identity.empty() ? number
                                     : by_identity.emplace(identity, number).first->second);
  }
  return first;
}

JobHost job_host(const JobSpec& spec, const discovery::Host& listed,
                 const protocol::HostReport& report) {
  JobHost host{
      .name = listed.name, .report = report, .gpus_restricted = discovery::restricts_gpus(listed)};
  host.gpus = device_probe::gpus_for(spec.device, report.devices);
  keep_to_share(spec, listed, host);
  const auto found = std::exchange(host.gpus, {});
  const int gpu_count = static_cast<int>(found.size());
  for (const int gpu : discovery::usable_gpus(listed, gpu_count)) host.gpus.push_back(found[gpu]);
  const int cpu_count = std::max(static_cast<int>(report.devices.cpus.size()), 1);
  host.ranks = discovery::slot_count(listed, gpu_count, cpu_count);
  host.role = listed.role;
  return host;
}

Layout lay_out(const JobSpec& spec, HostPool& pool) {
  Layout layout;
  std::vector<discovery::HostSlots> slots;
  std::map<std::string, int> name_uses;
  for (const auto& [agent, listed] : distinct_machines(spec, pool)) {
    // One name can lead to several machines, through different ports.
    pool[agent].name = distinct_name(listed.name, ++name_uses[listed.name]);
    JobHost host = job_host(spec, listed, pool[agent].connection->report());
    host.agent = agent;
    host.name = pool[agent].name;
    if (host.ranks == 0) continue;
    slots.push_back({host.name, std::exchange(host.ranks, 0)});
    layout.hosts.push_back(std::move(host));
  }

  layout.plan = plan_job(spec, slots);
  layout.hosts.resize(layout.plan.back().host + 1);
  std::vector<bool> used(pool.agents().size());
  for (const discovery::Placement& place : layout.plan) {
    layout.hosts[place.host].ranks = place.local_size;
    used[layout.hosts[place.host].agent] = true;
  }
  for (int agent = 0; agent < std::ssize(used); ++agent) {
    if (!used[agent]) pool.release(agent, {SIGTERM, 0});
  }

  check_hosts(spec, layout);
  return layout;
}

}  // namespace hvdrun::launcher
