#include "cli/options/join_choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "cli/options/host_choice.h"
#include "cli/options/torchrun_values.h"
#include "discovery/hostfile/host_name.h"
#include "discovery/schedulers/slurm_step.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::cli {
namespace {

// Rendezvous ports for srun's steps. They lie below Linux's ephemeral port range.
constexpr launcher::PortRange kStepPorts{20000, 28999};

/// The step in which srun has started several copies of this command, if there is one.
std::optional<discovery::SlurmStep> step_of_copies(const Options& options) {
  const discovery::Environment& environment = options.job.inherited_environment;
  const JoinFlags& flags = options.join;
  if (flags.standalone || discovery::inside_a_rank(environment)) return std::nullopt;
  // The tasks cannot meet at such an address, so under torchrun each is a job of its own.
  const bool meets_locally = flags.endpoint && (flags.endpoint->host == "localhost" ||
                                                flags.endpoint->host == "127.0.0.1");
  if (meets_locally && !flags.nodes && options.places_as_torchrun) return std::nullopt;
  auto step = discovery::own_slurm_step(environment);
  return step && step->tasks > 1 && !step->interactive ? step : std::nullopt;
}

/// Steps that run at the same time on a node almost always get different ports.
int port_of(const discovery::SlurmStep& step, const launcher::PortRange& range) {
  const uint64_t number = static_cast<uint64_t>(parse_integer(step.job_id).value_or(0)) * 97 +
                          parse_integer(step.step_id).value_or(0);
  return range.low + static_cast<int>(number % (range.high - range.low + 1));
}

void fill_from_step(JoinFlags& flags, const discovery::SlurmStep& step, const Options& options) {
  if (!flags.nodes || (flags.nodes->least <= step.tasks && step.tasks <= flags.nodes->most)) {
    flags.nodes = {step.tasks, step.tasks};
  } else if (flags.nodes->most > 1 && !flags.node_rank) {
    throw InputError(sformat(
        "srun has started {} copies of hvdrun, which is not what --nnodes says\n  Leave --nnodes "
        "out, or give srun one task for each node.",
        step.tasks));
  }
  if (!flags.id) flags.id = step.job_id + "." + step.step_id;
  const std::string& first_node = step.nodes.hosts.front().name;
  if (!flags.endpoint) flags.endpoint = {first_node, flags.master_port};
  if (!flags.endpoint->port) {
    flags.endpoint->port = port_of(step, options.job.network.ports.value_or(kStepPorts));
  }
  // The user's endpoint may name any node, and then that one leads.
  if (!flags.node_rank && flags.endpoint->host == first_node) flags.node_rank = step.task;
}

void describe_step(launcher::JoinOptions& join, const discovery::SlurmStep& step,
                   const JoinFlags& flags, const Options& options) {
  join.name = discovery::value_of(options.job.inherited_environment, "SLURMD_NODENAME");
  join.slots_without_gpus = std::max(step.gpus, 1);
  join.started_by_srun = flags.nodes->most == step.tasks;
  // With --nproc-per-node each task is a node, as under torchrun.
  join.followers_idle = join.started_by_srun && step.tasks > std::ssize(step.nodes.hosts) &&
                        !options.hosts.ranks_per_host;
}

/// This copy's own slots and time limits.
launcher::JoinOptions own_options(const Options& options) {
  const RendezvousConfig config = options.join.config.value_or(RendezvousConfig{});
  launcher::JoinOptions join{.slots = options.hosts.slots,
                             .include = hvdrun::join(options.hosts.include, "@"),
                             .exclude = hvdrun::join(options.hosts.exclude, "@"),
                             .timeout = options.start_timeout == Duration()
                                            ? config.join_timeout.value_or(kPodStartTimeout)
                                            : options.start_timeout};
  join.last_call = config.last_call.value_or(join.last_call);
  if (const auto ranks = asked_ranks_per_host(options)) {
    join.slots = ranks->count;
    join.slot_rule = ranks->rule;
  }
  return join;
}

/// Whether the listed hosts suggest that the command runs on each of them.
bool may_run_on_each_host(const Options& options) {
  if (!options.elastic.script.empty()) return false;
  return std::ranges::any_of(choose_hosts(options).list.hosts, [](const auto& host) {
    return host.name != "localhost" && discovery::names_this_machine(host.name);
  });
}

bool names_only_this_machine(const Options& options) {
  return options.hosts.list &&
         std::ranges::all_of(discovery::parse_host_list(*options.hosts.list).hosts,
                             [](const auto& host) { return host.name == "localhost"; });
}

/// A copy that is given hosts runs a whole job on them, which only the first copy may do.
void require_one_job(const Options& options, const JoinFlags& flags,
                     std::optional<int> slurm_task) {
  if (flags.nodes->most == 1 || names_only_this_machine(options)) return;
  const std::optional<int> number = flags.node_rank ? flags.node_rank : slurm_task;
  const bool is_on_endpoint =
      !number && flags.endpoint && discovery::names_this_machine(flags.endpoint->host);
  const bool is_only_copy =
      !number && flags.nodes_from_flag && (!flags.endpoint || !may_run_on_each_host(options));
  if (number == 0 || is_on_endpoint || is_only_copy) return;
  throw InputError(sformat(
      "this is one of {} copies, and each would start the whole job on the hosts that it was "
      "given\n  Leave the hosts out, and the copies make one job. For separate jobs, add --nnodes "
      "1.\n  If this is the only copy, leave out --node-rank and the endpoint.",
      flags.nodes->most));
}

/// Where the leader listens. Throws InputError if the flags do not specify that.
Endpoint endpoint_of(const JoinFlags& flags, const Options& options) {
  if (flags.endpoint) {
    const int usual_port = flags.master ? kDefaultMasterPort : kDefaultEndpointPort;
    return {flags.endpoint->host, flags.endpoint->port.value_or(usual_port)};
  }
  // These are torchrun's defaults, with which copies on one machine meet.
  if (flags.node_rank && options.job.torchrun.is_torchrun_command) {
    return {"127.0.0.1", flags.master_port.value_or(kDefaultMasterPort)};
  }
  throw InputError(sformat(
      "a job of {} nodes needs --rdzv-endpoint{}\n  Give every node the same one: a name or "
      "address of node 0, as in --rdzv-endpoint node1:{}\n  Or run hvdrun once, and name the hosts "
      "with -H.",
      flags.nodes->most,
      flags.backend == RendezvousBackend::kEtcd
          ? " and --rdzv-backend c10d, since hvdrun does not use etcd"
          : "",
      kDefaultEndpointPort));
}

/// Warns if the job stays on this machine, as under torchrun, though its allocation has other
/// nodes.
std::vector<std::string> unused_nodes_warning(const Options& options) {
  const auto allocation = discovery::find_allocation(options.job.inherited_environment);
  if (!allocation) return {};
  const std::vector<discovery::Host>& hosts = allocation->list.hosts;
  if (hosts.size() == 1 && discovery::names_this_machine(hosts[0].name)) return {};
  return {sformat(
      "as under torchrun, the job runs on this machine alone, though its allocation has {}; "
      "--nnodes and -np spread it",
      count_of(hosts.size(), "node"))};
}

launcher::HostCount host_count_of(const NodeCount& nodes) { return {nodes.least, nodes.most}; }

}  // namespace

JoinChoice choose_join(const Options& options) {
  const discovery::Environment& environment = options.job.inherited_environment;
  JoinFlags flags = options.join;
  JoinChoice choice;
  launcher::JoinOptions join = own_options(options);
  const std::optional<discovery::SlurmStep> step = step_of_copies(options);
  if (step) {
    fill_from_step(flags, *step, options);
    describe_step(join, *step, flags, options);
  }
  if (!flags.nodes) {
    const bool expects_others =
        options.job.torchrun.is_torchrun_command
            ? flags.node_rank > 0
            : options.join.meeting_from_flags && (flags.node_rank || flags.endpoint);
    if (expects_others) {
      throw InputError("--node-rank and --rdzv-endpoint need --nnodes, the number of nodes");
    }
    if (!options.places_as_torchrun) return choice;
    choice.warnings = unused_nodes_warning(options);
    flags.nodes = {1, 1};
  }

  if (lists_hosts(options)) {
    require_one_job(options, flags, step ? std::optional(step->task) : std::nullopt);
    // In one of several copies, --nnodes 1 asks for a separate job on all of the listed hosts.
    const bool is_copy = step || environment.contains("PET_NNODES");
    if (flags.nodes_from_flag && !(is_copy && flags.nodes->most == 1)) {
      choice.host_count = host_count_of(*options.join.nodes);
    }
    return choice;
  }
  if (flags.nodes_from_flag && flags.nodes->most > 1 && !flags.endpoint && !flags.node_rank &&
      discovery::find_allocation(environment)) {
    choice.host_count = host_count_of(*flags.nodes);
    return choice;
  }

  join.min_copies = flags.nodes->least;
  join.max_copies = flags.nodes->most;
  if (join.max_copies > 1) {
    if (flags.node_rank >= join.max_copies) {
      throw InputError(sformat("node rank {} is too high for {} nodes, which count from 0",
                               *flags.node_rank, join.max_copies));
    }
    const Endpoint leader = endpoint_of(flags, options);
    join.node_rank = flags.node_rank;
    join.host = leader.host;
    join.port = *leader.port;
    join.id = flags.id.value_or("");
  }
  choice.join = std::move(join);
  return choice;
}

}  // namespace hvdrun::cli
