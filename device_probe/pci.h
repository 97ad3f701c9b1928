#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "device_probe/host_report.h"
#include "device_probe/system_files.h"

namespace hvdrun::device_probe {

/// Returns the PCI addresses of this vendor's display controllers and accelerators. A listed device
/// is not necessarily usable, because a container sees all of its machine's PCI devices.
std::vector<std::string> pci_gpus(const SystemFiles& files, Vendor vendor);

std::string format_pci_address(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function);
/// Converts a PCI address in any case, and with a domain of any width, to sysfs's spelling. Returns
/// "" if `text` is not a PCI address.
std::string normalize_pci_address(const char* text);

/// Reads the file `name` in the device's sysfs folder.
std::string pci_attribute(const SystemFiles& files, const std::string& address, const char* name);

}  // namespace hvdrun::device_probe
