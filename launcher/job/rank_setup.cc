#include "launcher/job/rank_setup.h"

#include <algorithm>

#include "base/format.h"
#include "contract/variables.h"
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

Environment torchrun_variables(const JobSpec& spec, const Layout& layout, const Placement& place,
                               const Attempt& attempt) {
  const JobHost& first = layout.hosts.front();
  Environment variables{{"RANK", to_string(place.rank)},
                        {"WORLD_SIZE", to_string(place.size)},
                        {"LOCAL_RANK", to_string(place.local_rank)},
                        {"LOCAL_WORLD_SIZE", to_string(place.local_size)},
                        {"GROUP_RANK", to_string(place.host)},
                        {"GROUP_WORLD_SIZE", to_string(layout.hosts.size())},
                        {"ROLE_NAME", "default"},
                        {"ROLE_RANK", to_string(place.rank)},
                        {"ROLE_WORLD_SIZE", to_string(place.size)},
                        {"MASTER_ADDR", first.interface.address},
                        {"TORCHELASTIC_RUN_ID", attempt.job_id},
                        {"TORCHELASTIC_RESTART_COUNT", to_string(attempt.restarts)},
                        {"TORCHELASTIC_MAX_RESTARTS", to_string(spec.restarts.limit)}};
  if (!first.report.free_ports.empty()) {
    variables["MASTER_PORT"] = to_string(first.report.free_ports.front());
  }
  return variables;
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
  // Left alone, each JAX process would take every GPU of its host.
  if (host.ranks > 1 && host.ranks <= std::ssize(host.gpus)) {
    variables["JAX_LOCAL_DEVICE_IDS"] = to_string(place.local_rank);
  }
  // Left alone, the first rank on a shared GPU would take most of its memory.
  if (!host.gpus.empty() && host.ranks > std::ssize(host.gpus)) {
    variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false";
    variables["TF_FORCE_GPU_ALLOW_GROWTH"] = "true";
  }
  return variables;
}

device_probe::VariableChanges gpu_variables(const JobSpec& spec, const JobHost& host) {
  device_probe::VariableChanges changes;
  if (host.gpus_restricted) changes = device_probe::visibility_variables(host.gpus);
  changes.merge(device_probe::device_variables(spec.device, host.report.devices));
  return changes;
}

std::vector<CpuList> cpus_by_local_rank(CpuBinding binding, const JobHost& host) {
  std::vector<CpuList> nearby(host.ranks);
  if (binding == CpuBinding::kNone) return nearby;
  if (binding == CpuBinding::kGpu && !host.gpus.empty()) {
    for (size_t i = 0; i < nearby.size(); ++i) {
      nearby[i] = host.gpus[i % host.gpus.size()].nearby_cpus;
    }
  }
  return share_cpus(host.report.cores, nearby);
}

protocol::Spawn spawn_of(const JobSpec& spec, const JobHost& host, const Placement& place,
                         const Attempt& attempt, const CpuList& cpus, Environment variables) {
  protocol::Spawn spawn{.id = protocol::ProcessId::rank(place.rank),
                        .command = program_words(spec),
                        .variables = gpu_variables(spec, host),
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

std::vector<Task> rank_tasks(const JobSpec& spec, const Layout& layout, const Attempt& attempt) {
  std::vector<Task> tasks;
  std::vector<CpuList> cpus;
  for (const Placement& place : layout.plan) {
    const JobHost& host = layout.hosts[place.host];
    if (place.local_rank == 0) cpus = cpus_by_local_rank(spec.binding, host);
    Environment variables = torchrun_variables(spec, layout, place, attempt);
    variables.merge(jax_variables(layout, place));
    tasks.push_back({place.host, spawn_of(spec, host, place, attempt, cpus[place.local_rank],
                                          std::move(variables))});
    // JAX's coordinator is there.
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
