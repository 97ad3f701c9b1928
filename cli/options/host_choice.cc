#include "cli/options/host_choice.h"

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
  const size_t slurm_hosts =
      allocation->scheduler == discovery::Scheduler::kSlurm ? hosts.size() : 0;
  return {std::move(allocation->list), slurm_hosts};
}

}  // namespace

ChosenHosts choose_hosts(const Options& options) {
  const HostOptions& given = options.hosts;
  ChosenHosts chosen = listed_hosts(options);
  discovery::HostList& list = chosen.list;
  if (list.hosts.empty() && (!given.include.empty() || !given.exclude.empty() || given.slots)) {
    list.hosts.push_back({.name = "localhost"});
  }
  if (!given.include.empty()) include_hosts(list, join(given.include, "@"));
  if (!given.exclude.empty()) exclude_hosts(list, join(given.exclude, "@"));
  for (discovery::Host& host : list.hosts) {
    if (!host.slots) host.slots = given.slots;
  }
  return chosen;
}

}  // namespace hvdrun::cli
