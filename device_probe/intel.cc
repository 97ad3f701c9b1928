// Level Zero applies the affinity mask and the tile hierarchy itself.

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/pci.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

constexpr int kUninitialized = 0x78000001;

// The layouts of ze_device_properties_t and its kin, which the specification keeps fixed.
struct DeviceProperties {
  uint32_t structure_type = 0x3;
  void* next = nullptr;
  uint32_t type, vendor_id, device_id, flags, subdevice_id, core_clock_rate;
  uint64_t max_allocation;
  uint32_t topology[7];
  uint64_t timer_resolution;
  uint32_t timestamp_bits[2];
  uint8_t uuid[16];
  char name[256];
};

struct MemoryProperties {
  uint32_t structure_type = 0x7;
  void* next = nullptr;
  uint32_t flags, max_clock_rate, max_bus_width;
  uint64_t total_size;
  char name[256];
};

struct PciProperties {
  uint32_t structure_type = 0x10008;
  void* next = nullptr;
  uint32_t domain, bus, device, function;
  int32_t generation, width;
  int64_t max_bandwidth;
};

struct DriverProperties {
  uint32_t structure_type = 0x1;
  void* next = nullptr;
  uint8_t uuid[16];
  uint32_t version;
};

template <typename Item, typename... Owner>
std::vector<Item> list_of(const SharedLibrary& ze, const char* function, Owner... owner) {
  uint32_t count = 0;
  if (ze.call(function, owner..., &count, static_cast<Item*>(nullptr)) != 0) return {};
  std::vector<Item> items(count);
  if (ze.call(function, owner..., &count, items.data()) != 0) return {};
  return items;
}

std::optional<Accelerator> read_device(const SharedLibrary& ze, void* device) {
  DeviceProperties properties{};
  if (ze.call("zeDeviceGetProperties", device, &properties) != 0) return std::nullopt;
  if (properties.type != 1 || properties.vendor_id != 0x8086) return std::nullopt;
  Accelerator gpu{.vendor = Vendor::kIntel,
                  .name = properties.name,
                  .uuid = format_uuid(properties.uuid),
                  .integrated = (properties.flags & 1) != 0};
  for (const auto& memory : list_of<MemoryProperties>(ze, "zeDeviceGetMemoryProperties", device)) {
    gpu.memory_bytes += memory.total_size;
  }
  if (PciProperties pci{}; ze.try_call("zeDevicePciGetPropertiesExt", device, &pci) == 0) {
    gpu.pci_address = format_pci_address(pci.domain, pci.bus, pci.device, pci.function);
  }
  return gpu;
}

/// A mask filters and never reorders, so the n-th visible device is its n-th lowest entry.
std::vector<std::string> mask_entries() {
  std::map<std::pair<int64_t, int64_t>, std::string> ordered;
  for (const std::string& entry : split_at(variable("ZE_AFFINITY_MASK").value_or(""), ',')) {
    const std::vector<std::string> parts = split_at(trim(entry), '.');
    const auto card = parts.empty() ? std::nullopt : parse_integer(parts[0]);
    if (!card || *card < 0) continue;
    const int64_t tile = parts.size() > 1 ? parse_integer(parts[1]).value_or(-1) : -1;
    ordered[{*card, tile}] = trim(entry);
  }
  // Under COMPOSITE, the chosen tiles of one card make one device.
  const bool composite = variable("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
  std::vector<std::string> entries;
  int64_t last_card = -1;
  for (const auto& [place, entry] : ordered) {
    if (composite && place.first == last_card) {
      entries.back() += "," + entry;
    } else {
      entries.push_back(entry);
    }
    last_card = place.first;
  }
  return entries;
}

int open_discrete_cards(const SystemFiles& files) {
  int count = 0;
  for (const std::string& node : files.list("/sys/class/drm")) {
    const std::string device = "/sys/class/drm/" + node + "/device";
    if (!node.starts_with("renderD") || files.text(device + "/vendor") != "0x8086") continue;
    const bool integrated = files.link_name(device) == "0000:00:02.0";
    if (!integrated && files.open_error("/dev/dri/" + node) == 0) ++count;
  }
  return count;
}

}  // namespace

void probe_intel(const SystemFiles& files, HostReport& report) {
  const SharedLibrary ze({"libze_loader.so.1"});
  constexpr uint32_t kGpusOnly = 1;
  const int code = ze ? ze.call("zeInit", kGpusOnly) : kUninitialized;
  const std::vector<std::string> selectors = mask_entries();
  if (code != 0) {
    if (const int cards = open_discrete_cards(files); cards > 0 && selectors.empty()) {
      report.problems.push_back(
          sformat("{} Intel GPU(s) are unusable: {}", cards,
                  ze ? sformat("Level Zero does not start (error {:#x})", code) : ze.error()));
    }
    return;
  }

  for (void* driver : list_of<void*>(ze, "zeDriverGet")) {
    for (void* device : list_of<void*>(ze, "zeDeviceGet", driver)) {
      auto gpu = read_device(ze, device);
      if (!gpu) continue;
      const size_t index = report.accelerators.size();
      gpu->selector = index < selectors.size() ? selectors[index] : std::to_string(index);
      report.accelerators.push_back(*gpu);
    }
    DriverProperties properties{};
    if (report.drivers.empty() && !report.accelerators.empty() &&
        ze.call("zeDriverGetProperties", driver, &properties) == 0) {
      const uint32_t version = properties.version;
      report.drivers.push_back({Vendor::kIntel, sformat("{}.{}.{}", version >> 24,
                                                        version >> 16 & 0xff, version & 0xffff)});
    }
  }
}

}  // namespace hvdrun::device_probe
