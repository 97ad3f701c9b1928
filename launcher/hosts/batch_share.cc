#include "launcher/hosts/batch_share.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "device_probe/gpu_grant.h"
#include "discovery/hostfile/host_name.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using device_probe::Accelerator;
using device_probe::GpuGrant;

discovery::HostShare share_of(const BatchJob& batch, const JobHost& host) {
  if (const auto found = batch.shares.find(host.name); found != batch.shares.end()) {
    return found->second;
  }
  for (const auto& [name, share] : batch.shares) {
    if (discovery::same_host_name(name, host.name) ||
        discovery::same_host_name(name, host.report.hostname)) {
      return share;
    }
  }
  return {};
}

const char* mask_variable_for(const Accelerator& gpu) {
  if (gpu.vendor == device_probe::Vendor::kAmd) return "ROCR_VISIBLE_DEVICES";
  return gpu.vendor == device_probe::Vendor::kIntel ? "ZE_AFFINITY_MASK" : "CUDA_VISIBLE_DEVICES";
}

/// A name is a UUID, or ends in the GPU's number in the order of the PCI bus, as nvidia-smi counts.
const Accelerator* find_gpu(const std::vector<Accelerator>& by_address, const std::string& name) {
  for (const Accelerator& gpu : by_address) {
    if (gpu.uuid == name) return &gpu;
  }
  if (name.starts_with("GPU-") || name.starts_with("MIG-")) return nullptr;
  const auto number = typed_integer(name.substr(name.find_last_not_of("0123456789") + 1));
  return number && *number < std::ssize(by_address) ? &by_address[*number] : nullptr;
}

void keep_named_gpus(const BatchJob& batch, const std::vector<std::string>& names, JobHost& host) {
  // A cgroup may have hidden the other GPUs already, and then the numbers no longer apply.
  if (host.gpus.size() <= names.size()) return;
  std::vector<Accelerator> by_address = std::exchange(host.gpus, {});
  std::ranges::stable_sort(by_address, {}, &Accelerator::pci_address);
  for (const std::string& name : names) {
    const Accelerator* gpu = find_gpu(by_address, name);
    if (gpu == nullptr) {
      throw InputError(
          sformat("{} gave the job the GPU {} on {}, which is none of the {} there\n  Name the "
                  "job's GPUs with --env {}=...",
                  batch.scheduler, in_quotes(name), host.name, count_of(by_address.size(), "GPU"),
                  mask_variable_for(by_address[0])));
    }
    // A GPU that jobs may share can be named more than once.
    if (std::ranges::count(host.gpus, gpu->selector, &Accelerator::selector) == 0) {
      host.gpus.push_back(*gpu);
    }
  }
  host.gpus_restricted = true;
}

/// For a host with GPUs where neither a mask nor the scheduler says which GPUs belong to the job.
void require_whole_host(const JobSpec& spec, const JobHost& host) {
  const GpuGrant own = device_probe::read_gpu_grant(spec.inherited_environment);
  if (own.mask_variable.empty() && own.names.empty()) return;
  // What the scheduler itself starts may be confined without a mask. That is plausible only if
  // the host shows no more GPUs than the job has here.
  if (spec.batch.starts_agents && host.gpus.size() <= own.gpus().size()) return;

  std::vector<std::string> all;
  all.reserve(host.gpus.size());
  for (size_t index = 0; index < host.gpus.size(); ++index) all.push_back(std::to_string(index));
  const std::string here = own.mask_variable.empty()
                               ? in_quotes(join(own.names, " "))
                               : sformat("{}={}", own.mask_variable, in_quotes(own.mask));
  throw InputError(sformat(
      "ranks on {0} could take another job's GPUs: this {1} job has {2} here, but no mask hides "
      "any of the {3} there\n  {4}\n  If those are all the job's, add --env {5}={6}. To use none, "
      "add --device cpu.",
      host.name, spec.batch.scheduler, here, count_of(host.gpus.size(), "GPU"),
      spec.batch.starts_agents
          ? sformat("{} set none there. Ask for whole hosts.", spec.batch.scheduler)
          : "Only what the scheduler starts gets its mask. hvdrun uses pbs_tmrsh, pbsdsh, blaunch "
            "or qrsh\n  if it is on PATH, all hosts are in the allocation, and no flag chooses "
            "another way.",
      mask_variable_for(host.gpus[0]), join(all, ",")));
}

}  // namespace

void keep_to_share(const JobSpec& spec, const discovery::Host& listed, JobHost& host) {
  if (spec.batch.scheduler.empty()) return;
  const discovery::HostShare share = share_of(spec.batch, host);
  device_probe::HostReport& devices = host.report.devices;
  if (share.cpus) devices.usable_cores = std::min(devices.usable_cores, *share.cpus);

  if (host.gpus.empty() || !devices.grant.mask_variable.empty()) return;
  const std::vector<std::string>& names = share.gpus.empty() ? devices.grant.names : share.gpus;
  if (!names.empty()) return keep_named_gpus(spec.batch, names, host);
  // With --include, the user has said which GPUs are the job's.
  if (listed.only_gpus.empty()) require_whole_host(spec, host);
}

std::vector<std::string> idle_gpu_warnings(const JobSpec& spec, const std::vector<JobHost>& hosts) {
  if (!spec.batch.counts_decide) return {};
  HostFacts idle;
  for (const JobHost& host : hosts) {
    const bool at_max_np = spec.elastic && host.ranks == spec.elastic->max_size;
    if (host.ranks == 0 || host.ranks >= std::ssize(host.gpus) || at_max_np) continue;
    idle.add(host.name, sformat("{0} for {1} GPUs, by the scheduler's count; if the job has all "
                                "{1}, add --slots-per-host {1}",
                                count_of(host.ranks, "rank"), host.gpus.size()));
  }
  std::vector<std::string> warnings;
  for (const auto& [fact, names] : idle.groups()) warnings.push_back(names + ": " + fact);
  return warnings;
}

}  // namespace hvdrun::launcher
