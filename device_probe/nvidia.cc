// The CUDA driver lists the GPUs in the order that ranks will see. NVML adds the driver's version
// and the MIG instances, of which CUDA shows only some. It is also the fallback in a container that
// has NVML but not CUDA.

#include <algorithm>

#include "base/format.h"
#include "device_probe/declarations/nvidia.h"
#include "device_probe/pci.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"
#include "device_probe/visibility.h"

namespace hvdrun::device_probe {
namespace {

constexpr const char* kMask = "CUDA_VISIBLE_DEVICES";

struct NvmlView {
  bool works = false;
  std::vector<Accelerator> cards;
  std::vector<Accelerator> mig_instances;
};

std::string sm_name(int major, int minor) {
  return major > 0 ? sformat("sm_{}{}", major, minor) : "";
}

Accelerator read_nvml_device(const SharedLibrary& nvml, void* device) {
  char name[nvml::kNameSize] = {};
  char uuid[nvml::kUuidSize] = {};
  nvml::Memory memory{};
  nvml::PciInfo pci{};
  int major = 0;
  int minor = 0;
  nvml.call(nvml::kName, device, name, sizeof name);
  nvml.call(nvml::kUuid, device, uuid, sizeof uuid);
  nvml.call(nvml::kMemory, device, &memory);
  nvml.call(nvml::kPciInfo, device, &pci);
  nvml.try_call(nvml::kCapability, device, &major, &minor);
  return {.vendor = Vendor::kNvidia,
          .name = name,
          .memory_bytes = memory.total,
          .uuid = uuid,
          .pci_address = normalize_pci_address(pci.bus_id),
          .selector = uuid,
          .architecture = sm_name(major, minor)};
}

void read_mig_instances(const SharedLibrary& nvml, void* device, NvmlView& view) {
  unsigned mode = 0;
  unsigned pending_mode = 0;
  if (nvml.try_call(nvml::kMigMode, device, &mode, &pending_mode) != 0 || mode == 0) return;
  unsigned count = 0;
  nvml.call(nvml::kMigCount, device, &count);
  for (unsigned index = 0; index < count; ++index) {
    void* instance = nullptr;
    if (nvml.call(nvml::kMigHandle, device, index, &instance) != 0) continue;
    view.mig_instances.push_back(read_nvml_device(nvml, instance));
    view.mig_instances.back().pci_address = view.cards.back().pci_address;
    view.mig_instances.back().architecture = view.cards.back().architecture;
  }
}

NvmlView read_nvml(HostReport& report) {
  NvmlView view;
  const SharedLibrary nvml({"libnvidia-ml.so.1"});
  if (nvml.broken()) report.problems.push_back(nvml.error());
  if (!nvml) return view;
  const auto fail = [&](const std::string& what, int code) {
    const char* text = nvml.call(nvml::kErrorString, code);
    report.problems.push_back(sformat("{}: {} (NVML error {})", what, text, code));
  };

  unsigned count = 0;
  int code = nvml.call(nvml::kInit);
  if (code == 0) code = nvml.call(nvml::kCount, &count);
  if (code != 0) {
    // Many images carry the library to hosts that have no GPU.
    if (code != nvml::kDriverNotLoaded) fail("the NVIDIA driver does not start", code);
    return view;
  }
  view.works = true;
  char version[nvml::kVersionSize] = {};
  if (nvml.call(nvml::kDriverVersion, version, sizeof version) == 0) {
    report.drivers.push_back({Vendor::kNvidia, version});
  }
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    code = nvml.call(nvml::kHandle, index, &device);
    if (code == 0) {
      view.cards.push_back(read_nvml_device(nvml, device));
      read_mig_instances(nvml, device, view);
    } else if (code != nvml::kNoPermission) {
      fail(sformat("NVIDIA GPU {} does not answer", index), code);
    }
  }
  nvml.call(nvml::kShutdown);
  return view;
}

std::vector<Accelerator> read_cuda(const SharedLibrary& cuda, HostReport& report) {
  int count = 0;
  int code = cuda.call(cuda::kInit, 0U);
  if (code == 0) code = cuda.call(cuda::kCount, &count);
  if (code != 0 && code != cuda::kNoDevice && code != cuda::kStubLibrary) {
    const char* text = nullptr;
    cuda.try_call(cuda::kErrorString, code, &text);
    report.problems.push_back(sformat("CUDA does not start: {} (CUDA error {})",
                                      text != nullptr ? text : "unknown error", code));
  }
  std::vector<Accelerator> gpus;
  for (int index = 0; index < count; ++index) {
    int device = 0;
    if (cuda.call(cuda::kDevice, &device, index) != 0) continue;
    char name[256] = {};
    char bus_id[32] = {};
    size_t memory = 0;
    cuda::Uuid bytes = {};
    int major = 0;
    int minor = 0;
    cuda.call(cuda::kName, name, sizeof name, device);
    cuda.call(cuda::kMemory, &memory, device);
    cuda.call(cuda::kPciBusId, bus_id, sizeof bus_id, device);
    if (cuda.try_call(cuda::kUuid, &bytes, device) != 0) {
      cuda.call(cuda::kCardUuid, &bytes, device);
    }
    cuda.try_call(cuda::kAttribute, &major, cuda::kCapabilityMajor, device);
    cuda.try_call(cuda::kAttribute, &minor, cuda::kCapabilityMinor, device);
    const std::string uuid = "GPU-" + format_uuid(bytes);
    gpus.push_back({.vendor = Vendor::kNvidia,
                    .name = name,
                    .memory_bytes = memory,
                    .uuid = uuid,
                    .pci_address = normalize_pci_address(bus_id),
                    .selector = uuid,
                    .architecture = sm_name(major, minor)});
  }
  int version = 0;
  if (!gpus.empty() && report.drivers.empty() && cuda.call(cuda::kDriverVersion, &version) == 0) {
    report.drivers.push_back(
        {Vendor::kNvidia, sformat("for CUDA {}.{}", version / 1000, version % 1000 / 10)});
  }
  return gpus;
}

/// A mask names an instance by its UUID, or a card by index or UUID.
std::vector<Accelerator> visible_with_mig(const NvmlView& nvml) {
  std::vector<Accelerator> named = nvml.cards;
  if (const auto mask = variable(kMask)) {
    const bool names_instances = mask->find("MIG-") != std::string::npos;
    if (names_instances) {
      named.insert(named.end(), nvml.mig_instances.begin(), nvml.mig_instances.end());
    }
    named = apply_ordering_mask(named, *mask);
  }
  std::vector<Accelerator> gpus;
  for (const Accelerator& entry : named) {
    const size_t before = gpus.size();
    for (const Accelerator& instance : nvml.mig_instances) {
      if (entry.uuid.starts_with("GPU-") && instance.pci_address == entry.pci_address) {
        gpus.push_back(instance);
      }
    }
    if (gpus.size() == before) gpus.push_back(entry);
  }
  return gpus;
}

}  // namespace

void probe_nvidia(const SystemFiles& files, HostReport& report) {
  const NvmlView nvml = read_nvml(report);
  const SharedLibrary cuda({"libcuda.so.1"});
  if (cuda.broken()) report.problems.push_back(cuda.error());
  const bool is_stub = cuda && cuda.call(cuda::kInit, 0U) == cuda::kStubLibrary;
  if ((is_stub || (!cuda && !cuda.broken())) && !nvml.cards.empty()) {
    report.problems.push_back(
        sformat("NVML sees GPUs but libcuda.so.1 {}; in a container, add 'compute' to "
                "NVIDIA_DRIVER_CAPABILITIES",
                is_stub ? "is the toolkit's stub" : "was not found"));
  }

  if (cuda && nvml.mig_instances.empty()) {
    report.accelerators = read_cuda(cuda, report);
  } else {
    report.accelerators = visible_with_mig(nvml);
  }
  if (report.problems.empty() && nvml.mig_instances.empty()) {
    note_mask(report, Vendor::kNvidia, kMask, report.accelerators.size(), nvml.cards.size());
  }
  if (report.accelerators.empty() && nvml.cards.empty() && !variable(kMask)) {
    if (const size_t on_bus = pci_gpus(files, Vendor::kNvidia).size(); on_bus > 0) {
      report.notes.push_back(
          sformat("the PCI bus has {} NVIDIA GPU(s), but {}", on_bus,
                  nvml.works ? "none is open to this process" : "no working driver is visible"));
    }
  }
}

}  // namespace hvdrun::device_probe
