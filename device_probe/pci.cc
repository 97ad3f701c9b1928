#include "device_probe/pci.h"

#include <cstdio>

#include "base/format.h"

namespace hvdrun::device_probe {

std::vector<std::string> pci_gpus(const SystemFiles& files, Vendor vendor) {
  const char* id = vendor == Vendor::kNvidia ? "0x10de"
                   : vendor == Vendor::kAmd  ? "0x1002"
                                             : "0x8086";
  std::vector<std::string> addresses;
  for (const std::string& address : files.list("/sys/bus/pci/devices")) {
    if (pci_attribute(files, address, "vendor") != id) continue;
    // The class tells a GPU from its audio function and from an NVSwitch.
    const std::string kind = pci_attribute(files, address, "class").substr(0, 6);
    if (kind == "0x0300" || kind == "0x0302" || kind == "0x0380" || kind == "0x1200") {
      addresses.push_back(address);
    }
  }
  return addresses;
}

std::string format_pci_address(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function) {
  return sformat("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::string normalize_pci_address(const char* text) {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths rule out overflow.
  if (std::sscanf(text, "%8x:%2x:%2x.%1x", &domain, &bus, &device, &function) != 4) return "";
  return format_pci_address(domain, bus, device, function);
}

std::string pci_attribute(const SystemFiles& files, const std::string& address, const char* name) {
  if (address.empty()) return "";
  std::string device = "/sys/bus/pci/devices/" + address;
  // The partitions of an AMD GPU appear as extra PCI functions, which sysfs does not list.
  if (files.text(device + "/vendor").empty()) device.back() = '0';
  return files.text(device + "/" + name);
}

}  // namespace hvdrun::device_probe
