#include "cli/commands/gpu_routes.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "device_probe/gpu_route.h"
#include "launcher/spec/wording.h"

namespace hvdrun::cli {
namespace {

using device_probe::RouteMember;
using device_probe::Vendor;
using launcher::JobHost;

/// RCCL 2.20 came with ROCm 6.2. Before it, HIP gives all partitions of a GPU its first address.
constexpr int kFirstRcclForPartitions = 22000;

bool has_cuda_or_rocm(const JobHost& host) {
  return !host.gpus.empty() && host.gpus.front().vendor != Vendor::kIntel;
}

/// Ranks take the GPUs in turn, as `local_rank() % device_count()` does.
RouteMember member_of(const JobHost& host, int index, int local_rank) {
  const device_probe::HostReport& report = host.report.devices;
  const device_probe::Accelerator& gpu = host.gpus[local_rank % host.gpus.size()];
  RouteMember member{.preference = device_probe::read_route_preference(report.route_preference),
                     .vendor = gpu.vendor,
                     .host = index,
                     .pci_address = gpu.pci_address};
  for (const device_probe::Library& library : report.libraries) {
    if (library.name != device_probe::collectives_name(gpu.vendor)) continue;
    member.version = library.version;
    if (!library.loaded) member.library_fault = library.detail;
  }
  for (const device_probe::KernelFault& fault : report.kernel_faults) {
    const bool applies = fault.architecture.empty() || fault.architecture == gpu.architecture;
    if (fault.vendor == gpu.vendor && applies) {
      member.kernel_fault = "the kernels cannot be compiled: " + fault.reason;
    }
  }
  if (gpu.vendor == Vendor::kAmd && member.version < kFirstRcclForPartitions &&
      !member.pci_address.empty()) {
    member.pci_address.back() = '0';
  }
  return member;
}

GpuRoute route_of(const std::vector<RouteMember>& members,
                  const device_probe::DescribeMembers& describe) try {
  std::string obstacle = device_probe::route_obstacle(members, describe);
  if (!obstacle.empty()) return {.way = GpuRoute::kHostMemory, .reason = std::move(obstacle)};
  return {.way = device_probe::collectives_name(members.front().vendor),
          .version = device_probe::collectives_version_text(members.front().version)};
} catch (const Error& error) {
  return {.way = GpuRoute::kNone, .reason = error.what()};
}

GpuRoute intel_route() {
  return {.way = GpuRoute::kHostMemory,
          .reason = "the tensors of Intel GPUs are copied to the CPU"};
}

/// The route's reason names no host, so that hosts with the same reason can share a line.
GpuRoute route_within(const JobHost& host, int ranks) {
  if (!has_cuda_or_rocm(host)) return intel_route();
  std::vector<RouteMember> members;
  members.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) members.push_back(member_of(host, 0, rank));
  return route_of(members, [](const std::vector<int>& indices) {
    return indices.size() == 1 ? "the host" : count_of(indices.size(), "rank");
  });
}

void predict_for_job(const std::vector<JobHost>& hosts, const std::vector<int>& ranks,
                     Findings& findings) {
  std::vector<RouteMember> members;
  std::vector<std::string> others;
  for (int index = 0; index < std::ssize(hosts); ++index) {
    const JobHost& host = hosts[index];
    if (ranks[index] == 0) continue;
    if (!has_cuda_or_rocm(host)) {
      others.push_back(host.name);
      if (!host.gpus.empty()) findings.gpu_route = intel_route();
      continue;
    }
    for (int rank = 0; rank < ranks[index]; ++rank) members.push_back(member_of(host, index, rank));
  }
  if (members.empty()) return;
  findings.gpu_route = route_of(members, [&](const std::vector<int>& indices) {
    const std::string& name = hosts[members[indices.front()].host].name;
    return indices.size() == 1 ? name : sformat("{} ranks on {}", indices.size(), name);
  });
  if (findings.gpu_route->way == GpuRoute::kNone) {
    findings.fail(kBadInputStatus, findings.gpu_route->reason);
  }
  if (!others.empty()) {
    findings.warnings.push_back(
        short_list(others) +
        ": no NVIDIA or AMD GPU, so its ranks cannot join an operation on the others' GPU tensors");
  }
}

bool accept_preferences(const std::vector<JobHost>& hosts, Findings& findings) {
  launcher::HostFacts faults;
  for (const JobHost& host : hosts) {
    try {
      device_probe::read_route_preference(host.report.devices.route_preference);
    } catch (const InputError& error) {
      faults.add(host.name, error.what());
    }
  }
  for (const auto& [fault, names] : faults.groups()) {
    findings.fail(kBadInputStatus, sformat("{}: {}", names, fault));
  }
  return faults.empty();
}

}  // namespace

void predict_gpu_routes(const std::vector<JobHost>& hosts, const std::vector<int>& ranks,
                        Findings& findings) {
  if (!accept_preferences(hosts, findings)) return;
  for (size_t index = 0; index < hosts.size(); ++index) {
    const JobHost& host = hosts[index];
    const int count = ranks[index] > 0 ? ranks[index] : host.ranks;
    if (host.gpus.empty() || count == 0) continue;
    findings.host_gpu_routes[host.name] = route_within(host, count);
  }
  predict_for_job(hosts, ranks, findings);
}

}  // namespace hvdrun::cli
