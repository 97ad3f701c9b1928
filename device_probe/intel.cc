// Level Zero applies the affinity mask and the tile hierarchy itself.

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/declarations/intel.h"
#include "device_probe/pci.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

template <typename Item, typename Lister, typename... Owner>
std::vector<Item> list_of(const SharedLibrary& ze, Lister function, Owner... owner) {
  uint32_t count = 0;
  if (ze.call(function, owner..., &count, nullptr) != 0) return {};
  std::vector<Item> items(count);
  if (ze.call(function, owner..., &count, items.data()) != 0) return {};
  return items;
}

std::optional<Accelerator> read_device(const SharedLibrary& ze, void* device) {
  level_zero::DeviceProperties properties{};
  if (ze.call(level_zero::kDeviceProperties, device, &properties) != 0) return std::nullopt;
  if (properties.type != level_zero::kGpuType || properties.vendor_id != 0x8086)
    return std::nullopt;
  Accelerator gpu{.vendor = Vendor::kIntel,
                  .name = properties.name,
                  .uuid = format_uuid(properties.uuid),
                  .integrated = (properties.flags & level_zero::kIntegratedFlag) != 0};
  for (const auto& memory :
       list_of<level_zero::MemoryProperties>(ze, level_zero::kMemories, device)) {
    gpu.memory_bytes += memory.total_size;
  }
  if (level_zero::PciProperties pci{}; ze.try_call(level_zero::kPciProperties, device, &pci) == 0) {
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
  const int code =
      ze ? ze.call(level_zero::kInit, level_zero::kGpusOnly) : level_zero::kUninitialized;
  const std::vector<std::string> selectors = mask_entries();
  if (code != 0) {
    if (const int cards = open_discrete_cards(files); cards > 0 && selectors.empty()) {
      report.problems.push_back(
          sformat("{} Intel GPU(s) are unusable: {}", cards,
                  ze ? sformat("Level Zero does not start (error {:#x})", code) : ze.error()));
    }
    return;
  }

  for (void* driver : list_of<void*>(ze, level_zero::kDrivers)) {
    for (void* device : list_of<void*>(ze, level_zero::kDevices, driver)) {
      auto gpu = read_device(ze, device);
      if (!gpu) continue;
      const size_t index = report.accelerators.size();
      gpu->selector = index < selectors.size() ? selectors[index] : std::to_string(index);
      report.accelerators.push_back(*gpu);
    }
    level_zero::DriverProperties properties{};
    if (report.drivers.empty() && !report.accelerators.empty() &&
        ze.call(level_zero::kDriverProperties, driver, &properties) == 0) {
      const uint32_t version = properties.version;
      report.drivers.push_back({Vendor::kIntel, sformat("{}.{}.{}", version >> 24,
                                                        version >> 16 & 0xff, version & 0xffff)});
    }
  }
}

}  // namespace hvdrun::device_probe
