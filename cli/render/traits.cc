#include "cli/render/traits.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::cli {
namespace {

using device_probe::Vendor;
using protocol::HostReport;

bool has_gpu(const HostReport& report, Vendor vendor) {
  const auto& gpus = report.devices.accelerators;
  return std::any_of(gpus.begin(), gpus.end(),
                     [&](const auto& gpu) { return gpu.vendor == vendor; });
}

std::string cores_text(const HostReport& report) {
  return std::to_string(report.devices.usable_cores);
}

std::string back_end_versions(const HostReport& report) {
  std::vector<std::string> usable;
  for (const device_probe::Library& library : back_ends(report)) {
    if (!library.loaded) continue;
    usable.push_back(library.name == "Gloo" ? library.name
                                            : sformat("{} ({})", library.name, library.detail));
  }
  return join(usable, ", ");
}

std::string program_text(const HostReport& report) {
  return report.program_path.empty() ? "none" : report.program_path;
}

constexpr Trait kTraits[] = {{"devices", devices_text},
                             {"driver", driver_text},
                             {"cores", cores_text},
                             {"back ends", back_end_versions},
                             {"program", program_text}};

}  // namespace

std::span<const Trait> all_traits() { return kTraits; }

std::string devices_text(const HostReport& report) {
  std::map<std::string, int> counts;
  for (const device_probe::Accelerator& gpu : report.devices.accelerators) {
    const std::string_view vendor = vendor_name(gpu.vendor);
    std::string model =
        gpu.name.starts_with(vendor) ? gpu.name : sformat("{} {}", vendor, gpu.name);
    const uint64_t gib = (gpu.memory_bytes + (1 << 29)) >> 30;
    if (gib > 0) model += sformat(" {} GiB", gib);
    ++counts[model];
  }
  std::vector<std::string> models;
  models.reserve(counts.size());
  for (const auto& [model, count] : counts) models.push_back(sformat("{} x {}", count, model));
  return models.empty() ? "CPU only" : join(models, ", ");
}

std::string driver_text(const HostReport& report) {
  std::vector<std::string> versions;
  versions.reserve(report.devices.drivers.size());
  for (const auto& driver : report.devices.drivers) versions.push_back(driver.version);
  return versions.empty() ? "none" : join(versions, ", ");
}

std::vector<device_probe::Library> back_ends(const HostReport& report) {
  std::vector<device_probe::Library> all = {{"Gloo", true, "part of hvdrun's runtime"}};
  for (device_probe::Library library : report.devices.libraries) {
    const Vendor vendor = library.name == "NCCL" ? Vendor::kNvidia : Vendor::kAmd;
    if (library.loaded && library.name != "MPI" && !has_gpu(report, vendor)) {
      library.loaded = false;
      library.detail =
          sformat("{} is installed, but there is no {} GPU", library.detail, vendor_name(vendor));
    }
    all.push_back(std::move(library));
  }
  return all;
}

}  // namespace hvdrun::cli
