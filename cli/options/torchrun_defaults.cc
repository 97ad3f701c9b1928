#include "cli/options/torchrun_defaults.h"

#include "base/error.h"
#include "base/format.h"
#include "cli/options/host_choice.h"
#include "cli/options/python_program.h"
#include "cli/options/torchrun_values.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::cli {
namespace {

using discovery::Environment;

template <typename Field, typename T>
void fill(std::optional<Field>& field, const Environment& environment, const char* name,
          const Type<T>& type) {
  const std::string text = discovery::value_of(environment, name);
  if (!field && !text.empty()) field = type.read({text, name});
}

void fill_join_flags(JoinFlags& flags, const Environment& environment) {
  fill(flags.nodes, environment, "PET_NNODES", node_count());
  fill(flags.node_rank, environment, "PET_NODE_RANK", node_rank());
  fill(flags.id, environment, "PET_RDZV_ID", text("ID"));
  fill(flags.backend, environment, "PET_RDZV_BACKEND", rendezvous_backend());
  fill(flags.config, environment, "PET_RDZV_CONF", rendezvous_config());
  fill(flags.endpoint, environment, "PET_RDZV_ENDPOINT", endpoint());
  fill(flags.master, environment, "PET_MASTER_ADDR", endpoint_host());
  fill(flags.master_port, environment, "PET_MASTER_PORT", port_or_zero());
  fill(flags.local_address, environment, "PET_LOCAL_ADDR", endpoint_host());
  std::optional<bool> standalone;
  fill(standalone, environment, "PET_STANDALONE", truth());
  flags.standalone |= standalone.value_or(false);
}

/// The command's own flags for ranks and hosts take precedence over a pod's PET_NPROC_PER_NODE.
void fill_ranks_per_host(Options& options, const Environment& environment) {
  HostOptions& hosts = options.hosts;
  const bool is_torchruns = options.job.torchrun.is_torchrun_command;
  if (hosts.ranks_per_host || hosts.slots || (options.job.num_proc && !options.join.nodes)) return;
  if (!is_torchruns && (lists_hosts(options) || !options.join.nodes)) return;
  fill(hosts.ranks_per_host, environment, "PET_NPROC_PER_NODE", ranks_per_host());
  if (is_torchruns || !hosts.ranks_per_host) return;
  // Kubeflow sets "auto" by default, so a command that is not torchrun's keeps hvdrun's default.
  const discovery::RanksPerHost& ranks = hosts.ranks_per_host->ranks;
  if (!ranks.count && ranks.rule != discovery::SlotRule::kCpus) hosts.ranks_per_host.reset();
}

/// Clears the flags for a rendezvous with other copies. `reason` is for the error message.
void make_only_copy(Options& options, std::string_view reason) {
  JoinFlags& flags = options.join;
  const bool has_hosts = lists_hosts(options);
  if (!has_hosts && flags.nodes_from_flag && flags.nodes->least > 1) {
    throw InputError(sformat(
        "{} is for one node, but --nnodes asks for {}\n  Name the hosts with -H, or give every "
        "node the same endpoint, as in --rdzv-endpoint node1:{}",
        reason, flags.nodes->least, kDefaultEndpointPort));
  }
  if (!has_hosts) {
    flags.nodes = {1, 1};
  } else if (!flags.nodes_from_flag) {
    flags.nodes.reset();
  }
  flags.standalone = true;
  flags.node_rank.reset();
  flags.endpoint.reset();
  flags.master_port.reset();
}

/// Leaves at most an endpoint and a node rank, which are all that hvdrun's copies need.
void settle_meeting(Options& options) {
  JoinFlags& flags = options.join;
  if (flags.id == "") flags.id.reset();
  if (flags.standalone) {
    flags.id.reset();
    return make_only_copy(options, "--standalone");
  }
  // The etcd server is not a node of the job.
  if (flags.backend == RendezvousBackend::kEtcd) flags.endpoint.reset();
  if (flags.backend.value_or(RendezvousBackend::kStatic) != RendezvousBackend::kStatic) {
    // Scripts often pass the same number on every node, since torchrun ignores it here.
    flags.node_rank.reset();
    if (flags.config && flags.config->is_host) flags.node_rank = 0;
  }
  if (!flags.endpoint && flags.master) {
    flags.endpoint = flags.master;
    if (!flags.endpoint->port) flags.endpoint->port = flags.master_port;
  } else if (flags.endpoint) {
    flags.master.reset();
    flags.master_port.reset();
  }
  if ((flags.endpoint && flags.endpoint->port == 0) || flags.master_port == 0) {
    make_only_copy(options, "port 0");
  }
}

void fill_rank_variables(const JoinFlags& flags, launcher::TorchrunOptions& torchrun) {
  torchrun.run_id = flags.id.value_or("");
  if (flags.local_address) torchrun.master_address = flags.local_address->host;
  const bool is_static =
      flags.backend.value_or(RendezvousBackend::kStatic) == RendezvousBackend::kStatic;
  if (!torchrun.is_torchrun_command || !is_static) return;
  if (flags.endpoint) torchrun.master_address = flags.endpoint->host;
  torchrun.master_port = flags.endpoint ? flags.endpoint->port : flags.master_port;
}

/// Whether torchrun would accept the command, and none of hvdrun's own ways to place ranks is used.
bool places_ranks_as_torchrun(const Options& options) {
  const HostOptions& hosts = options.hosts;
  return options.job.torchrun.names_program && !options.job.num_proc && !options.min_size &&
         !lists_hosts(options) && !hosts.slots && hosts.include.empty() && hosts.exclude.empty() &&
         !discovery::is_mpijob_launcher(options.job.inherited_environment);
}

}  // namespace

Options with_torchrun_defaults(Options options) {
  launcher::JobSpec& job = options.job;
  const Environment& environment = job.inherited_environment;
  choose_interpreter(options.program, job);
  options.join.nodes_from_flag = options.join.nodes.has_value();
  options.join.meeting_from_flags = options.join.node_rank || options.join.endpoint;
  if (!discovery::inside_a_rank(environment)) {
    fill_join_flags(options.join, environment);
    fill_ranks_per_host(options, environment);
  }
  settle_meeting(options);
  fill_rank_variables(options.join, job.torchrun);
  options.places_as_torchrun = places_ranks_as_torchrun(options);

  if (const auto& given = options.hosts.ranks_per_host;
      given && given->device && job.device == device_probe::DeviceKind::kAuto) {
    job.device = *given->device;
  }
  if (job.torchrun.is_torchrun_command) {
    fill(options.shutdown_timeout, environment, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT", seconds(0));
  }
  if (!job.grace_time) job.grace_time = options.shutdown_timeout;
  if (std::string& prefix = job.torchrun.logs.prefix_template; prefix.empty()) {
    prefix = discovery::value_of(environment, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE");
  }
  return options;
}

}  // namespace hvdrun::cli
