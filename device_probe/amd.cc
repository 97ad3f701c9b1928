// The kernel's KFD topology lists the GPUs in the ROCm runtime's order, and needs no library. AMD
// SMI and ROCm SMI add product names, and are the fallback if sysfs has no topology.

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/declarations/amd.h"
#include "device_probe/pci.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"
#include "device_probe/visibility.h"

namespace hvdrun::device_probe {
namespace {

using Properties = std::map<std::string, uint64_t>;

Properties read_properties(const SystemFiles& files, const std::string& folder) {
  Properties properties;
  for (const std::string& line : split_at(files.text(folder + "/properties"), '\n')) {
    const std::vector<std::string> words = split_at(line, ' ');
    if (words.size() == 2) properties[words[0]] = std::strtoull(words[1].c_str(), nullptr, 10);
  }
  return properties;
}

std::string address_of(uint64_t domain, uint64_t location) {
  return format_pci_address(domain, location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
}

std::string uuid_of(uint64_t id) { return id != 0 ? sformat("GPU-{:016x}", id) : ""; }

/// KFD writes gfx90a, which is version 9.0.10, as 90010.
std::string gfx_name(uint64_t version) {
  return sformat("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
}

/// Users set HSA_OVERRIDE_GFX_VERSION to make the runtime treat a consumer card as a supported GPU.
std::optional<uint64_t> overridden_version() {
  const auto parts = split_at(variable("HSA_OVERRIDE_GFX_VERSION").value_or(""), '.');
  if (parts.size() != 3) return std::nullopt;
  uint64_t version = 0;
  for (const std::string& part : parts) version = version * 100 + parse_integer(part).value_or(0);
  return version;
}

uint64_t video_memory(const SystemFiles& files, const std::string& node) {
  uint64_t bytes = 0;
  for (const std::string& bank : files.list(node + "/mem_banks")) {
    Properties properties = read_properties(files, node + "/mem_banks/" + bank);
    const bool frame_buffer = properties["heap_type"] == 1 || properties["heap_type"] == 2;
    if (frame_buffer) bytes += properties["size_in_bytes"];
  }
  return bytes;
}

std::vector<Accelerator> read_kfd(const SystemFiles& files, const std::string& nodes,
                                  HostReport& report) {
  std::vector<Accelerator> gpus;
  int closed = 0;
  for (const std::string& number : files.list(nodes)) {
    const std::string node = nodes + "/" + number;
    Properties properties = read_properties(files, node);
    if (properties["simd_count"] == 0) continue;
    if (files.open_error(sformat("/dev/dri/renderD{}", properties["drm_render_minor"])) != 0) {
      ++closed;
      continue;
    }
    Accelerator gpu{.vendor = Vendor::kAmd,
                    .memory_bytes = video_memory(files, node),
                    .uuid = uuid_of(properties["unique_id"]),
                    .pci_address = address_of(properties["domain"], properties["location_id"])};
    gpu.name = pci_attribute(files, gpu.pci_address, "product_name");
    const uint64_t gfx = properties["gfx_target_version"];
    if (gpu.name.empty()) gpu.name = gfx_name(gfx);
    if (gfx != 0) gpu.architecture = gfx_name(overridden_version().value_or(gfx));
    gpus.push_back(gpu);
  }
  if (closed > 0) {
    report.notes.push_back(
        sformat("{} AMD GPU(s) have no /dev/dri/renderD* node open to this process", closed));
  }
  return gpus;
}

std::vector<Accelerator> read_rocm_smi(HostReport& report) {
  std::vector<Accelerator> gpus;
  const SharedLibrary smi(rocm_library_names("librocm_smi64.so", {7, 6, 5, 1}));
  if (!smi) return gpus;
  uint32_t count = 0;
  if (const int code = smi.call(rocm_smi::kInit, 0); code != 0) {
    report.notes.push_back(sformat("ROCm SMI does not start (error {})", code));
    return gpus;
  }
  smi.call(rocm_smi::kCount, &count);
  for (uint32_t index = 0; index < count; ++index) {
    char name[256] = {};
    uint64_t id = 0;
    uint64_t pci = 0;
    uint64_t memory = 0;
    if (smi.call(rocm_smi::kPciId, index, &pci) != 0) continue;
    smi.call(rocm_smi::kName, index, name, sizeof name - 1);
    smi.call(rocm_smi::kUniqueId, index, &id);
    smi.call(rocm_smi::kMemory, index, rocm_smi::kVideoMemory, &memory);
    gpus.push_back({.vendor = Vendor::kAmd,
                    .name = name,
                    .memory_bytes = memory,
                    .uuid = uuid_of(id),
                    .pci_address = address_of(pci >> 32, pci)});
  }
  smi.call(rocm_smi::kShutDown);
  return gpus;
}

template <typename Lister, typename... Owner>
std::vector<void*> amd_smi_handles(const SharedLibrary& smi, Lister function, Owner... owner) {
  uint32_t count = 0;
  if (smi.call(function, owner..., &count, nullptr) != 0) return {};
  std::vector<void*> handles(count);
  if (smi.call(function, owner..., &count, handles.data()) != 0) return {};
  return handles;
}

std::vector<Accelerator> read_amd_smi(HostReport& report) {
  std::vector<Accelerator> gpus;
  const SharedLibrary smi(rocm_library_names("libamd_smi.so", {26, 25, 24, 23}));
  if (!smi) return gpus;
  if (const int code = smi.call(amd_smi::kInit, amd_smi::kGpusOnly); code != 0) {
    report.notes.push_back(sformat("AMD SMI does not start (error {})", code));
    return gpus;
  }
  for (void* socket : amd_smi_handles(smi, amd_smi::kSockets)) {
    for (void* device : amd_smi_handles(smi, amd_smi::kDevices, socket)) {
      uint64_t bdf = 0;
      if (smi.call(amd_smi::kPciAddress, device, &bdf) != 0) continue;
      amd_smi::AsicInfo asic{};
      uint64_t memory = 0;
      smi.try_call(amd_smi::kAsicInfo, device, &asic);
      smi.try_call(amd_smi::kMemory, device, amd_smi::kVideoMemory, &memory);
      gpus.push_back({.vendor = Vendor::kAmd,
                      .name = asic.name_and_rest,
                      .memory_bytes = memory,
                      .pci_address = address_of(bdf >> amd_smi::kDomainShift, bdf)});
    }
  }
  smi.call(amd_smi::kShutDown);
  return gpus;
}

void apply_mask(HostReport& report, const char* name) {
  const auto mask = variable(name);
  if (!mask) return;
  const size_t all = report.accelerators.size();
  const auto reader =
      std::string_view(name).starts_with("ROCR") ? MaskReader::kRocr : MaskReader::kHip;
  report.accelerators = apply_ordering_mask(report.accelerators, *mask, reader);
  note_mask(report, Vendor::kAmd, name, report.accelerators.size(), all);
}

}  // namespace

void probe_amd(const SystemFiles& files, HostReport& report) {
  if (const int code = files.open_error("/dev/kfd"); code == EACCES) {
    report.problems.emplace_back(
        "AMD GPUs are unusable: no permission to open /dev/kfd; join its group, often 'render'");
    return;
  } else if (code != 0) {
    if (const size_t on_bus = pci_gpus(files, Vendor::kAmd).size(); on_bus > 0) {
      report.notes.push_back(
          sformat("the PCI bus has {} AMD GPU(s), but /dev/kfd: {}", on_bus, errno_text(code)));
    }
    return;
  }

  std::vector<Accelerator> managed = read_amd_smi(report);
  if (managed.empty()) managed = read_rocm_smi(report);
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes";
  std::vector<Accelerator>& gpus = report.accelerators;
  gpus = files.list(nodes).empty() ? managed : read_kfd(files, nodes, report);
  for (size_t index = 0; index < gpus.size(); ++index) {
    // Not the UUID: consumer cards have none, and the partitions of one card can share it.
    gpus[index].selector = std::to_string(index);
    for (const Accelerator& known : managed) {
      // A library that does not know the product gives its PCI id.
      const bool named = !known.name.empty() && !known.name.starts_with("0x");
      if (named && known.pci_address == gpus[index].pci_address) gpus[index].name = known.name;
    }
  }
  if (gpus.empty()) return;

  std::string version = files.text("/sys/module/amdgpu/version");
  if (version.empty()) version = "of Linux " + files.text("/proc/sys/kernel/osrelease");
  report.drivers.push_back({Vendor::kAmd, version});

  apply_mask(report, "ROCR_VISIBLE_DEVICES");
  for (const char* name : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    if (variable(name).value_or("").empty()) continue;
    apply_mask(report, name);
    break;
  }
}

}  // namespace hvdrun::device_probe
