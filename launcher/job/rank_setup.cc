#include "launcher/job/rank_setup.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "contract/variables.h"
#include "discovery/hostfile/host_name.h"
#include "launcher/job/cpu_shares.h"
#include "launcher/spec/agent_setup.h"
#include "rendezvous_server/http_front.h"

namespace hvdrun::launcher {
namespace {

using discovery::Placement;
using std::to_string;

Environment horovod_variables(const JobSpec& spec, const JobHost& host, const Placement& place) {
  const char* controller = spec.controller == Controller::kMpi ? "mpi" : "gloo";
  return {{contract::kHostNameVariable, host.name},
          {contract::kRankVariable, to_string(place.rank)},
          {contract::kSizeVariable, to_string(place.size)},
          {contract::kLocalRankVariable, to_string(place.local_rank)},
          {contract::kLocalSizeVariable, to_string(place.local_size)},
          {contract::kCrossRankVariable, to_string(place.cross_rank)},
          {contract::kCrossSizeVariable, to_string(place.cross_size)},
          {contract::kControllerVariable, controller},
          {contract::kCpuOperationsVariable, controller},
          {contract::kInterfaceVariable, host.interface.name}};
}

Environment own_variables(const JobSpec& spec, const JobHost& host, const Attempt& attempt) {
  Environment variables{{contract::kJobIdVariable, attempt.job_id},
                        {contract::kAddressVariable, host.interface.address},
                        {"HVDRUN_RESTART_COUNT", to_string(attempt.restarts)}};
  if (const auto ports = spec.network.ports) {
    variables[contract::kPortRangeVariable] = sformat("{}-{}", ports->low, ports->high);
  }
  return variables;
}

const std::string& role_of(const JobSpec& spec, const JobHost& host) {
  return host.role.empty() ? spec.torchrun.role : host.role;
}

/// The user's address is of use only if it leads to rank 0, which a restart may have moved.
std::string master_address(const JobSpec& spec, const Layout& layout) {
  const JobHost& first = layout.hosts.front();
  const std::string& asked = spec.torchrun.master_address;
  const bool is_loopback = asked == "localhost" || asked == "::1" || asked.starts_with("127.");
  const bool leads_there = is_loopback
                               ? layout.hosts.size() == 1
                               : discovery::same_host_name(asked, first.report.hostname) ||
                                     discovery::same_host_name(asked, first.name) ||
                                     std::ranges::count(first.report.interfaces, asked,
                                                        &device_probe::Interface::address) > 0;
  return !asked.empty() && leads_there ? asked : first.interface.address;
}

/// The variables of torchrun that are the same in all ranks.
Environment torchrun_job_variables(const JobSpec& spec, const Layout& layout,
                                   const Attempt& attempt) {
  const TorchrunOptions& asked = spec.torchrun;
  Environment variables{
      {"WORLD_SIZE", to_string(layout.plan.size())},
      {"GROUP_WORLD_SIZE", to_string(layout.hosts.size())},
      {"MASTER_ADDR", master_address(spec, layout)},
      {"TORCHELASTIC_RUN_ID", asked.run_id.empty() ? attempt.job_id : asked.run_id},
      {"TORCHELASTIC_RESTART_COUNT", to_string(attempt.restarts)},
      {"TORCHELASTIC_MAX_RESTARTS", to_string(spec.restarts.limit)}};
  if (asked.master_port) {
    variables["MASTER_PORT"] = to_string(*asked.master_port);
  } else if (const auto& ports = layout.hosts.front().report.free_ports; !ports.empty()) {
    variables["MASTER_PORT"] = to_string(ports.front());
  }
  if (asked.is_torchrun_command) {
    variables["TORCHELASTIC_USE_AGENT_STORE"] = "False";  // Rank 0 serves the store.
    variables["TORCHELASTIC_SIGNALS_TO_HANDLE"] = "SIGTERM,SIGINT,SIGHUP,SIGQUIT";
  }
  return variables;
}

Environment torchrun_rank_variables(const JobSpec& spec, const Placement& place) {
  return {{"RANK", to_string(place.rank)},
          {"LOCAL_RANK", to_string(spec.torchrun.virtual_local_rank ? 0 : place.local_rank)},
          {"LOCAL_WORLD_SIZE", to_string(place.local_size)},
          {"GROUP_RANK", to_string(place.host)}};
}

/// For each rank, its place among the ranks that have its role.
std::vector<Environment> role_variables(const JobSpec& spec, const Layout& layout) {
  std::vector<Environment> ranks;
  std::map<std::string, int> sizes;
  for (const Placement& place : layout.plan) {
    const std::string& role = role_of(spec, layout.hosts[place.host]);
    ranks.push_back({{"ROLE_NAME", role}, {"ROLE_RANK", to_string(sizes[role]++)}});
  }
  for (Environment& rank : ranks) rank["ROLE_WORLD_SIZE"] = to_string(sizes[rank["ROLE_NAME"]]);
  return ranks;
}

/// Replaces ${local_rank} in the program's arguments, as torchrun does.
std::vector<std::string> command_of(const JobSpec& spec, const Placement& place) {
  constexpr std::string_view kMacro = "${local_rank}";
  std::vector<std::string> words = program_words(spec);
  if (!spec.torchrun.names_program) return words;
  for (std::string& word : words) {
    for (size_t at = 0; (at = word.find(kMacro, at)) != std::string::npos;) {
      word.replace(at, kMacro.size(), to_string(place.local_rank));
    }
  }
  return words;
}

Environment jax_variables(const Layout& layout, const Placement& place) {
  const JobHost& first = layout.hosts.front();
  Environment variables{{"JAX_NUM_PROCESSES", to_string(place.size)},
                        {"JAX_PROCESS_ID", to_string(place.rank)}};
  if (!first.report.free_ports.empty()) {
    const std::string& address = first.interface.address;
    variables["JAX_COORDINATOR_ADDRESS"] =
        sformat("{}:{}", first.interface.ipv6 ? "[" + address + "]" : address,
                first.report.free_ports.back());
  }
  return variables;
}

/// NCCL takes a bare name as a prefix, so that eth1 would also select eth10.
std::string nccl_interface(const JobHost& host) {
  const std::string& name = host.interface.name;
  const bool is_prefix = std::ranges::any_of(host.report.interfaces, [&](const auto& other) {
    return other.name != name && other.name.starts_with(name);
  });
  return is_prefix ? "=" + name : name;
}

/// How many of the host's cores have a hardware thread in `cpus`.
int count_cores(const JobHost& host, const CpuList& cpus) {
  return static_cast<int>(std::ranges::count_if(host.report.cores, [&](const CpuList& core) {
    return std::ranges::find_first_of(core, cpus) != core.end();
  }));
}

Environment default_variables(const JobSpec& spec, const JobHost& host, const Placement& place,
                              const CpuList& cpus) {
  int threads = std::max(host.report.devices.usable_cores / host.ranks, 1);
  if (!cpus.empty()) threads = std::min(threads, count_cores(host, cpus));
  Environment variables{{"OMP_NUM_THREADS", to_string(threads)},
                        {"PYTHONUNBUFFERED", "1"},
                        {"GLOO_SOCKET_IFNAME", host.interface.name}};
  // NCCL lets any variable override its configuration files, which only the user's flag may do.
  if (host.report.nccl_interface_file.empty() || !spec.network.interfaces.empty()) {
    variables["NCCL_SOCKET_IFNAME"] = nccl_interface(host);
  }
  if (spec.torchrun.is_torchrun_command) variables["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1";
  // Left alone, each JAX process would take every GPU of its host.
  if (!spec.torchrun.virtual_local_rank && host.ranks > 1 && host.ranks <= std::ssize(host.gpus)) {
    variables["JAX_LOCAL_DEVICE_IDS"] = to_string(place.local_rank);
  }
  // Left alone, the first rank on a shared GPU would take most of its memory.
  if (!host.gpus.empty() && host.ranks > std::ssize(host.gpus)) {
    variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false";
    variables["TF_FORCE_GPU_ALLOW_GROWTH"] = "true";
  }
  return variables;
}

device_probe::VariableChanges gpu_variables(const JobSpec& spec, const JobHost& host,
                                            const Placement& place) {
  device_probe::VariableChanges changes;
  if (spec.torchrun.virtual_local_rank && !host.gpus.empty()) {
    changes = device_probe::visibility_variables({host.gpus[place.local_rank % host.gpus.size()]});
  } else if (host.gpus_restricted) {
    changes = device_probe::visibility_variables(host.gpus);
  }
  changes.merge(device_probe::device_variables(spec.device, host.report.devices));
  return changes;
}

std::vector<CpuList> cpus_by_local_rank(CpuBinding binding, const JobHost& host) {
  std::vector<CpuList> nearby(host.ranks);
  if (binding == CpuBinding::kNone) return nearby;
  if (binding != CpuBinding::kCores && !host.gpus.empty()) {
    for (size_t i = 0; i < nearby.size(); ++i) {
      nearby[i] = host.gpus[i % host.gpus.size()].nearby_cpus;
    }
  }
  if (binding != CpuBinding::kNearGpu) return share_cpus(host.report.cores, nearby);
  for (CpuList& cpus : nearby) {
    std::erase_if(cpus,
                  [&](int cpu) { return std::ranges::count(host.report.devices.cpus, cpu) == 0; });
  }
  return nearby;
}

protocol::Spawn spawn_of(const JobSpec& spec, const JobHost& host, const Placement& place,
                         const Attempt& attempt, const CpuList& cpus, Environment variables) {
  protocol::Spawn spawn{.id = protocol::ProcessId::rank(place.rank),
                        .command = command_of(spec, place),
                        .variables = gpu_variables(spec, host, place),
                        .defaults = default_variables(spec, host, place, cpus),
                        .cpus = cpus,
                        .direct_addresses = {rendezvous::HttpFront::kAddress},
                        .takes_input = place.rank == 0};
  variables.merge(horovod_variables(spec, host, place));
  variables.merge(own_variables(spec, host, attempt));
  const Environment requested = requested_variables(spec);
  for (const auto& [name, value] : variables) {
    if (!requested.contains(name)) spawn.variables[name] = value;
  }
  return spawn;
}

}  // namespace

std::vector<SpawnTask> rank_tasks(const JobSpec& spec, const Layout& layout,
                                  const Attempt& attempt) {
  std::vector<SpawnTask> tasks;
  std::vector<CpuList> cpus;
  const Environment of_job = torchrun_job_variables(spec, layout, attempt);
  std::vector<Environment> roles = role_variables(spec, layout);
  for (const Placement& place : layout.plan) {
    const JobHost& host = layout.hosts[place.host];
    if (place.local_rank == 0) cpus = cpus_by_local_rank(spec.binding, host);
    Environment variables = of_job;
    variables.merge(torchrun_rank_variables(spec, place));
    variables.merge(roles[place.rank]);
    variables.merge(jax_variables(layout, place));
    tasks.push_back({place.host, spawn_of(spec, host, place, attempt, cpus[place.local_rank],
                                          std::move(variables))});
    // JAX's coordinator runs on the first host.
    tasks.back().spawn.direct_addresses.push_back(layout.hosts.front().interface.address);
  }
  return tasks;
}

protocol::Spawn elastic_spawn(const JobSpec& spec, const JobHost& host, const Placement& place,
                              const Attempt& attempt, int worker) {
  protocol::Spawn spawn =
      spawn_of(spec, host, place, attempt, cpus_by_local_rank(spec.binding, host)[place.local_rank],
               {{"HOROVOD_ELASTIC", "1"}, {contract::kWorkerVariable, to_string(worker)}});
  spawn.id = protocol::ProcessId::rank(worker);
  spawn.takes_input = worker == 0;
  return spawn;
}

}  // namespace hvdrun::launcher
