#include "cli/commands/planning.h"

#include <algorithm>
#include <map>

#include "launcher/elastic/discovery_script.h"

namespace hvdrun::cli {
namespace {

std::vector<discovery::Host> hosts_of(const launcher::JobSpec& job) {
  if (job.hosts.empty()) return {{.name = "localhost", .slots = job.num_proc}};
  return job.hosts;
}

/// For an elastic job.
int ranks_to_start(const launcher::JobSpec& job, const std::vector<discovery::HostSlots>& slots) {
  int64_t total = 0;
  for (const discovery::HostSlots& host : slots) total += host.slots;
  return static_cast<int>(
      std::clamp<int64_t>(total, job.elastic->start_size, job.elastic->max_size));
}

}  // namespace

std::optional<std::vector<discovery::HostSlots>> listed_slots(const launcher::JobSpec& job) {
  std::vector<discovery::HostSlots> slots;
  for (const discovery::Host& host : hosts_of(job)) {
    if (host.only_gpus.empty() && (!host.slots || !host.excluded_gpus.empty())) return std::nullopt;
    // The GPUs that --include names are taken to exist.
    int gpus = 0;
    for (const int index : host.only_gpus) gpus = std::max(gpus, index + 1);
    for (const int index : host.excluded_gpus) gpus = std::max(gpus, index + 1);
    slots.push_back({host.name, discovery::slot_count(host, gpus)});
  }
  return slots;
}

std::vector<launcher::JobHost> surveyed_hosts(const launcher::JobSpec& job,
                                              const launcher::Survey& survey) {
  std::vector<discovery::Host> hosts = hosts_of(job);
  std::map<std::string, size_t> first_by_identity;
  std::vector<size_t> machines;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const auto [first, is_new] = first_by_identity.emplace(survey.hosts[i].report.identity, i);
    if (is_new) {
      machines.push_back(i);
    } else {
      discovery::merge_into(hosts[first->second], hosts[i]);
    }
  }
  std::vector<launcher::JobHost> surveyed;
  surveyed.reserve(machines.size());
  for (const size_t i : machines) {
    surveyed.push_back(launcher::job_host(job, hosts[i], survey.hosts[i].report));
  }
  return surveyed;
}

std::vector<discovery::HostSlots> surveyed_slots(const launcher::JobSpec& job,
                                                 const launcher::Survey& survey) {
  std::vector<discovery::HostSlots> slots;
  for (const auto& host : surveyed_hosts(job, survey)) slots.push_back({host.name, host.ranks});
  return slots;
}

launcher::JobSpec as_it_starts(launcher::JobSpec job) {
  if (const auto& discovery = job.restarts.discovery)
    job.hosts = elastic::discover_once(*discovery).hosts;
  if (!job.elastic) return job;
  const elastic::Options& options = *job.elastic;
  if (!options.script.empty()) job.hosts = elastic::discover_once(options).hosts;
  const auto slots = listed_slots(job);
  job.num_proc = slots ? std::optional(ranks_to_start(job, *slots)) : std::nullopt;
  return job;
}

discovery::RankPlan first_plan(const launcher::JobSpec& job,
                               const std::vector<discovery::HostSlots>& slots) {
  return job.elastic ? discovery::plan_ranks(slots, ranks_to_start(job, slots), job.hosts_source)
                     : launcher::plan_job(job, slots);
}

}  // namespace hvdrun::cli
