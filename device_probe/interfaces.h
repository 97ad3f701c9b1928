#pragma once

#include <string>
#include <vector>

#include "base/wire.h"

namespace hvdrun::device_probe {

/// One address of a network interface.
struct Interface {
  std::string name;
  /// Numeric, without brackets or a zone.
  std::string address;
  int prefix_length = 0;
  bool ipv6 = false;
  /// Up, with a carrier.
  bool up = false;
  bool loopback = false;
  /// In 169.254.0.0/16 or fe80::/10.
  bool link_local = false;
  /// 0 if the driver does not report it.
  int speed_mbps = 0;
  HVDRUN_WIRE_FIELDS(name, address, prefix_length, ipv6, up, loopback, link_local, speed_mbps)
};

/// Every IPv4 and IPv6 address in this network namespace, in the kernel's order. Throws Error.
std::vector<Interface> list_interfaces();

}  // namespace hvdrun::device_probe
