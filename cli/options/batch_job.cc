#include "cli/options/batch_job.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/net.h"
#include "cli/options/host_choice.h"
#include "discovery/hostfile/host_name.h"
#include "discovery/schedulers/allocation.h"
#include "discovery/schedulers/stray_variables.h"

namespace hvdrun::cli {
namespace {

using discovery::Host;
using discovery::Scheduler;

std::optional<discovery::Allocation> readable_allocation(const Options& options) try {
  return discovery::find_batch_allocation(options.job.inherited_environment);
} catch (const InputError&) {
  // Choosing the hosts has reported this already, unless a flag gave them.
  return std::nullopt;
}

/// The hosts under the names that the scheduler's program knows them by, or nothing if any of them
/// is not in the allocation, or has a user or a port for SSH.
std::optional<std::vector<Host>> as_allocated(std::vector<Host> hosts,
                                              const std::vector<Host>& allocated) {
  for (Host& host : hosts) {
    if (host.user || host.port) return std::nullopt;
    if (host.name == "localhost" || std::ranges::count(allocated, host.name, &Host::name) > 0) {
      continue;
    }
    const auto found = std::ranges::find_if(allocated, [&](const Host& each) {
      return discovery::same_host_name(each.name, host.name);
    });
    if (found == allocated.end()) return std::nullopt;
    host.name = found->name;
  }
  return hosts;
}

/// A scheduler may list this machine with a domain that its host name lacks, or the reverse. Use
/// the host name, so that the agent starts as the launcher's child and inherits the batch script's
/// mask and limits.
void use_own_name(std::vector<Host>& hosts) {
  const std::string own = net::own_host_name();
  const auto is_own = [&](const Host& host) { return discovery::same_host_name(host.name, own); };
  if (std::ranges::count_if(hosts, is_own) == 1) std::ranges::find_if(hosts, is_own)->name = own;
}

bool user_chose_transport(const transport::Options& transport) {
  return !transport.remote_exec.empty() || transport.agent_port != 0 || transport.ssh_port != 0;
}

}  // namespace

void drop_stray_variables(launcher::Environment& environment) {
  for (const std::string& name : discovery::stray_variables(environment)) {
    environment.erase(name);
    ::unsetenv(name.c_str());
  }
}

void fit_to_batch_job(const Options& options, launcher::JobSpec& job) {
  auto allocation = readable_allocation(options);
  if (!allocation || discovery::is_mpijob_launcher(job.inherited_environment)) return;
  const HostOptions& given = options.hosts;
  const bool has_script = job.restarts.discovery || (job.elastic && !job.elastic->script.empty());
  job.batch.counts_decide = !has_script && !given.list && !given.file && !given.slots &&
                            !job.num_proc && !asked_ranks_per_host(options);
  if (allocation->scheduler == Scheduler::kSlurm) return;

  job.batch.scheduler = allocation->scheduler == Scheduler::kPbs   ? "PBS"
                        : allocation->scheduler == Scheduler::kLsf ? "LSF"
                                                                   : "Grid Engine";
  job.batch.shares = std::move(allocation->shares);
  // A script may name hosts outside the allocation, which the scheduler's program cannot reach.
  if (has_script) return;
  // `--hostfile $PBS_NODEFILE` is a habit from horovodrun, and must not switch the job to SSH.
  auto hosts = as_allocated(job.hosts, allocation->list.hosts);
  if (!hosts) return;
  job.hosts = std::move(*hosts);
  use_own_name(job.hosts);
  if (allocation->remote_exec.empty() || user_chose_transport(job.transport)) return;
  job.transport.remote_exec = std::move(allocation->remote_exec);
  job.batch.starts_agents = true;
}

}  // namespace hvdrun::cli
