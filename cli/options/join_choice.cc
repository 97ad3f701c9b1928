#include "cli/options/join_choice.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/options/host_choice.h"
#include "discovery/hostfile/host_name.h"
#include "discovery/schedulers/slurm_step.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::cli {
namespace {

using discovery::Environment;
using discovery::value_of;

// The same as torchrun's.
constexpr int kDefaultPort = 29400;
// For srun's steps. These lie below the ports that Linux hands out.
constexpr launcher::PortRange kStepPorts{20000, 28999};

template <typename T>
void fill(std::optional<T>& field, const Environment& environment, const char* name,
          const Type<T>& type) {
  const std::string text = value_of(environment, name);
  if (!field && !text.empty()) field = type.read({text, name});
}

void fill_from_pod(JoinFlags& flags, const Environment& environment) {
  fill(flags.nodes, environment, "PET_NNODES", node_count());
  fill(flags.node_rank, environment, "PET_NODE_RANK", whole_number(0, discovery::kMaxHosts));
  fill(flags.id, environment, "PET_RDZV_ID", text("ID"));
  fill(flags.endpoint, environment, "PET_RDZV_ENDPOINT", endpoint());
  if (flags.endpoint) return;
  fill(flags.endpoint, environment, "PET_MASTER_ADDR", endpoint());
  if (flags.endpoint)
    fill(flags.endpoint->port, environment, "PET_MASTER_PORT", whole_number(1, 65535));
}

/// The ranks that the pod asks for. Without a number, the probe gives one for each GPU.
std::optional<int> slots_of_pod(const Environment& environment) {
  constexpr char kName[] = "PET_NPROC_PER_NODE";
  const std::string text = lower(value_of(environment, kName));
  if (text.empty() || text == "auto" || text == "gpu" || text == "xpu") return std::nullopt;
  if (text == "cpu") return static_cast<int>(std::thread::hardware_concurrency());
  return whole_number(1, discovery::kMaxSlots).read({text, kName});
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
  if (!flags.endpoint) flags.endpoint = {first_node};
  if (!flags.endpoint->port) {
    flags.endpoint->port = port_of(step, options.job.network.ports.value_or(kStepPorts));
  }
  // The user's endpoint may name any node, and then that one leads.
  if (!flags.node_rank && flags.endpoint->host == first_node) flags.node_rank = step.task;
}

bool names_only_this_machine(const Options& options) {
  return options.hosts.list &&
         std::ranges::all_of(discovery::parse_host_list(*options.hosts.list).hosts,
                             [](const auto& host) { return host.name == "localhost"; });
}

/// With hosts of its own, a copy runs a whole job. That is right for the first copy alone.
void require_one_job(const Options& options, const JoinFlags& flags,
                     std::optional<int> slurm_task) {
  // With the hosts, --nnodes alone only says how many of them to use.
  if (options.join.nodes && !flags.node_rank && !flags.endpoint) return;
  const std::optional<int> number = flags.node_rank ? flags.node_rank : slurm_task;
  const bool is_first =
      number ? number == 0 : flags.endpoint && discovery::names_this_machine(flags.endpoint->host);
  if (is_first || flags.nodes->most == 1 || names_only_this_machine(options)) return;
  throw InputError(sformat(
      "this is one of {} copies, and each would start the whole job on the hosts that it was "
      "given\n  Leave the hosts out, and the copies make one job. For separate jobs, add --nnodes "
      "1.",
      flags.nodes->most));
}

}  // namespace

Type<NodeCount> node_count() {
  return {"N", [](const Value& value) {
            const size_t colon = value.text.find(':');
            const auto read = [&](std::string_view text, int least) {
              return whole_number(least, discovery::kMaxHosts).read({text, value.place});
            };
            const int least = read(value.text.substr(0, colon), 1);
            if (colon == std::string_view::npos) return NodeCount{least, least};
            return NodeCount{least, read(value.text.substr(colon + 1), least)};
          }};
}

Type<Endpoint> endpoint() {
  return {"HOST:PORT", [](const Value& value) {
            std::string_view host = trim(value.text);
            Endpoint read;
            // A bare IPv6 address has several colons, and no port.
            const size_t colon = host.rfind(':');
            if (colon != std::string_view::npos &&
                (host.find(':') == colon || host[colon - 1] == ']')) {
              read.port = whole_number(1, 65535).read({host.substr(colon + 1), value.place});
              host = host.substr(0, colon);
            }
            if (host.starts_with('[') && host.ends_with(']'))
              host = host.substr(1, host.size() - 2);
            if (host.empty() || host.find_first_of(" \t/[],") != std::string_view::npos) {
              throw InputError(sformat("{}: {} is not a host with an optional port, as in node1:{}",
                                       value.place, in_quotes(value.text), kDefaultPort));
            }
            read.host = host;
            return read;
          }};
}

std::optional<launcher::JoinOptions> choose_join(const Options& options) {
  const Environment& environment = options.job.inherited_environment;
  JoinFlags flags = options.join;
  launcher::JoinOptions join{
      .slots = options.hosts.slots,
      .include = hvdrun::join(options.hosts.include, "@"),
      .exclude = hvdrun::join(options.hosts.exclude, "@"),
      .timeout = options.start_timeout == Duration() ? kPodStartTimeout : options.start_timeout};

  std::optional<int> slurm_task;
  if (!discovery::inside_a_rank(environment)) {
    fill_from_pod(flags, environment);
    if (!join.slots) join.slots = slots_of_pod(environment);
    const auto step = discovery::own_slurm_step(environment);
    if (step && step->tasks > 1 && !step->interactive) {
      slurm_task = step->task;
      fill_from_step(flags, *step, options);
      join.name = value_of(environment, "SLURMD_NODENAME");
      join.slots_without_gpus = std::max(step->gpus, 1);
      join.started_by_srun = flags.nodes->most == step->tasks;
      join.followers_idle = join.started_by_srun && step->tasks > std::ssize(step->nodes.hosts);
    }
  }
  if (!flags.nodes) {
    if (!options.join.node_rank && !options.join.endpoint) return std::nullopt;
    throw InputError("--node-rank and --rdzv-endpoint need --nnodes, the number of nodes");
  }
  if (options.hosts.list || options.hosts.file || !options.elastic.script.empty()) {
    require_one_job(options, flags, slurm_task);
    return std::nullopt;
  }

  join.min_copies = flags.nodes->least;
  join.max_copies = flags.nodes->most;
  if (join.max_copies == 1) return join;
  if (flags.node_rank >= join.max_copies) {
    throw InputError(sformat("node rank {} is too high for {} nodes, which count from 0",
                             *flags.node_rank, join.max_copies));
  }
  if (!flags.endpoint) {
    throw InputError(sformat(
        "a job of {} nodes needs --rdzv-endpoint\n  Give every node the same one: a name or "
        "address of node 0, as in --rdzv-endpoint node1:{}",
        join.max_copies, kDefaultPort));
  }
  join.node_rank = flags.node_rank;
  join.host = flags.endpoint->host;
  join.port = flags.endpoint->port.value_or(kDefaultPort);
  join.id = flags.id.value_or("");
  return join;
}

}  // namespace hvdrun::cli
