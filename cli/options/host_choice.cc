#include "cli/options/host_choice.h"

#include "base/error.h"
#include "base/text.h"
#include "discovery/hostfile/host_filter.h"

namespace hvdrun::cli {
namespace {

ChosenHosts listed_hosts(const Options& options) {
  if (options.hosts.list) return {discovery::parse_host_list(*options.hosts.list)};
  if (options.hosts.file) return {discovery::read_hostfile(*options.hosts.file)};
  auto allocation = discovery::find_allocation(options.job.inherited_environment);
  if (!allocation) return {{.source = "this machine"}};

  // A scheduler counts tasks or CPUs, which are only a guess at ranks: an interactive shell on a
  // node with four GPUs is one task. So the user's own counts win.
  std::vector<discovery::Host>& hosts = allocation->list.hosts;
  if (!discovery::is_mpijob_launcher(options.job.inherited_environment)) {
    if (options.hosts.slots) {
      for (discovery::Host& host : hosts) host.slots.reset();
    } else if (hosts.size() == 1 && options.job.num_proc) {
      hosts[0].slots = options.job.num_proc;
    }
  }
  return {std::move(allocation->list), std::move(allocation->slurm)};
}

ChosenHosts narrowed(ChosenHosts chosen, const HostOptions& given,
                     const std::optional<discovery::RanksPerHost>& ranks) {
  discovery::HostList& list = chosen.list;
  if (list.hosts.empty() &&
      (!given.include.empty() || !given.exclude.empty() || given.slots || ranks)) {
    list.hosts.push_back({.name = "localhost"});
  }
  if (!given.include.empty()) include_hosts(list, join(given.include, "@"));
  if (!given.exclude.empty()) exclude_hosts(list, join(given.exclude, "@"));
  for (discovery::Host& host : list.hosts) {
    if (!host.slots) host.slots = given.slots;
    if (ranks) discovery::set_ranks(host, *ranks);
  }
  return chosen;
}

}  // namespace

bool lists_hosts(const Options& options) {
  return options.hosts.list || options.hosts.file || !options.elastic.script.empty();
}

std::optional<discovery::RanksPerHost> asked_ranks_per_host(const Options& options) {
  if (options.hosts.ranks_per_host) return options.hosts.ranks_per_host->ranks;
  if (options.places_as_torchrun) return discovery::RanksPerHost{.count = 1};
  return std::nullopt;
}

ChosenHosts choose_hosts(const Options& options) {
  return narrowed(listed_hosts(options), options.hosts, asked_ranks_per_host(options));
}

ChosenHosts hosts_of_copy(const Options& options, launcher::JoinOptions& join) {
  try {
    if (join.followers_idle && join.node_rank.value_or(0) == 0) {
      return narrowed(listed_hosts(options), options.hosts, std::nullopt);
    }
  } catch (const InputError& error) {
    join.refusal = error.what();
  }
  // Among several copies, it is the leader that applies --include and --exclude.
  HostOptions given = join.max_copies == 1 ? options.hosts : HostOptions{};
  given.slots = join.slots;
  return narrowed({{.source = "this machine"}}, given, asked_ranks_per_host(options));
}

}  // namespace hvdrun::cli
