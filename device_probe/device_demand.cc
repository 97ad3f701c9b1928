#include "device_probe/device_demand.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::device_probe {
namespace {

constexpr std::string_view kKindNames[] = {"auto", "cpu", "gpu", "cuda", "rocm", "xpu"};

std::optional<Vendor> vendor_of(DeviceKind kind) {
  if (kind == DeviceKind::kCuda) return Vendor::kNvidia;
  if (kind == DeviceKind::kRocm) return Vendor::kAmd;
  if (kind == DeviceKind::kXpu) return Vendor::kIntel;
  return std::nullopt;
}

std::vector<Accelerator> of_vendor(const HostReport& report, Vendor vendor) {
  std::vector<Accelerator> gpus = report.accelerators;
  std::erase_if(gpus, [&](const Accelerator& gpu) { return gpu.vendor != vendor; });
  return gpus;
}

/// Maps a fact to the names of the hosts that it applies to.
using Groups = std::map<std::string, std::vector<std::string>>;

std::string contrast(const Groups& groups) {
  std::string text;
  for (const auto& [fact, names] : groups) {
    text += sformat("{}{} on {}", text.empty() ? "" : "; ", fact, short_list(names));
  }
  return text;
}

}  // namespace

DeviceKind parse_device_kind(std::string_view name) {
  const auto* found = std::find(std::begin(kKindNames), std::end(kKindNames), name);
  if (found != std::end(kKindNames)) return static_cast<DeviceKind>(found - kKindNames);
  throw InputError(sformat("unknown device '{}': choose auto, cpu, gpu, cuda, rocm or xpu", name));
}

std::vector<Accelerator> gpus_for(DeviceKind kind, const HostReport& report) {
  if (kind == DeviceKind::kCpu) return {};
  const auto vendor = vendor_of(kind);
  return vendor ? of_vendor(report, *vendor) : training_gpus(report);
}

void require_device(DeviceKind kind, const std::vector<PlannedHost>& hosts) {
  if (kind == DeviceKind::kAuto || kind == DeviceKind::kCpu) return;
  std::vector<std::string> lacking;
  Groups findings;
  for (const PlannedHost& host : hosts) {
    if (host.ranks == 0 || !gpus_for(kind, host.report).empty()) continue;
    lacking.push_back(host.name);
    std::string found = summarize(host.report);
    for (const std::string& problem : host.report.problems) found += "; " + problem;
    for (const std::string& note : host.report.notes) found += "; " + note;
    findings[found].push_back(host.name);
  }
  if (lacking.empty()) return;

  const auto vendor = vendor_of(kind);
  std::string message =
      sformat("--device {}: no usable {}GPU on {}", kKindNames[static_cast<int>(kind)],
              vendor ? std::string(vendor_name(*vendor)) + " " : "", short_list(lacking));
  for (const auto& [found, names] : findings) {
    message += sformat("\n  {}: {}", short_list(names), found);
  }
  throw InputError(message + "\n  Use other hosts, or leave out --device.");
}

std::vector<std::string> launch_warnings(DeviceKind kind, const std::vector<PlannedHost>& hosts) {
  if (kind == DeviceKind::kCpu) return {};
  Groups faults;
  Groups vendors;
  std::map<Vendor, Groups> drivers;
  for (const PlannedHost& host : hosts) {
    if (host.ranks == 0) continue;
    for (const std::string& problem : host.report.problems) faults[problem].push_back(host.name);
    const std::vector<Accelerator> gpus = gpus_for(kind, host.report);
    vendors[gpus.empty() ? "none" : std::string(vendor_name(gpus[0].vendor))].push_back(host.name);
    if (gpus.empty()) continue;
    if (host.ranks > std::ssize(gpus)) {
      faults[sformat("{} ranks but {} GPU{}; NCCL and RCCL refuse ranks that share a GPU, so "
                     "hvdrun's own collectives go through host memory, which is slower",
                     host.ranks, gpus.size(), gpus.size() == 1 ? "" : "s")]
          .push_back(host.name);
    }
    const auto is_mig = [](const Accelerator& gpu) { return gpu.uuid.starts_with("MIG-"); };
    if (host.ranks > 1 && gpus.size() > 1 && std::any_of(gpus.begin(), gpus.end(), is_mig)) {
      faults
          ["before driver 570, CUDA shows a process one MIG instance of a GPU at most, so each "
           "rank must pick its own in CUDA_VISIBLE_DEVICES"]
              .push_back(host.name);
    }
    for (const Driver& driver : host.report.drivers) {
      if (driver.vendor != gpus[0].vendor) continue;
      drivers[driver.vendor][driver.version].push_back(host.name);
    }
  }

  std::vector<std::string> warnings;
  for (const auto& [fault, names] : faults) warnings.push_back(short_list(names) + ": " + fault);
  if (vendors.size() > 1) {
    warnings.push_back(sformat("the hosts' GPUs differ ({})", contrast(vendors)));
  }
  for (const auto& [vendor, versions] : drivers) {
    if (versions.size() < 2) continue;
    warnings.push_back(
        sformat("the hosts' {} drivers differ ({})", vendor_name(vendor), contrast(versions)));
  }
  return warnings;
}

VariableChanges device_variables(DeviceKind kind, const HostReport& report) {
  const auto wanted = vendor_of(kind);
  if (!wanted && kind != DeviceKind::kCpu) return {};
  std::vector<Vendor> others;
  for (const Accelerator& gpu : report.accelerators) {
    if (gpu.vendor != wanted) others.push_back(gpu.vendor);
  }
  VariableChanges changes = hiding_variables(others);
  if (wanted == Vendor::kAmd && changes.contains("CUDA_VISIBLE_DEVICES")) {
    // HIP falls back on CUDA's mask, which now hides everything, so set HIP's mask explicitly.
    changes.merge(visibility_variables(of_vendor(report, Vendor::kAmd)));
  }
  return changes;
}

}  // namespace hvdrun::device_probe
