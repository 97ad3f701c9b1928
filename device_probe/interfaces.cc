#include "device_probe/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "device_probe/system_files.h"

namespace hvdrun::device_probe {
namespace {

std::span<const uint8_t> address_bytes(const sockaddr* address, bool ipv6) {
  if (ipv6) return reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
  const auto* ipv4 = reinterpret_cast<const sockaddr_in*>(address);
  return {reinterpret_cast<const uint8_t*>(&ipv4->sin_addr), sizeof(in_addr)};
}

Interface to_interface(const ifaddrs& entry) {
  Interface result;
  result.name = entry.ifa_name;
  result.ipv6 = entry.ifa_addr->sa_family == AF_INET6;
  const auto bytes = address_bytes(entry.ifa_addr, result.ipv6);
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(entry.ifa_addr->sa_family, bytes.data(), text, sizeof text);
  result.address = text;
  if (entry.ifa_netmask != nullptr) {
    for (const uint8_t byte : address_bytes(entry.ifa_netmask, result.ipv6)) {
      result.prefix_length += std::popcount(byte);
    }
  }
  result.up = (entry.ifa_flags & IFF_UP) != 0 && (entry.ifa_flags & IFF_RUNNING) != 0;
  result.loopback = (entry.ifa_flags & IFF_LOOPBACK) != 0;
  result.link_local = result.ipv6 ? bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80
                                  : bytes[0] == 169 && bytes[1] == 254;
  const auto speed = parse_integer(SystemFiles().text("/sys/class/net/" + result.name + "/speed"));
  result.speed_mbps = static_cast<int>(std::clamp<int64_t>(speed.value_or(0), 0, INT32_MAX));
  return result;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || family == AF_INET6) interfaces.push_back(to_interface(*entry));
  }
  return interfaces;
}

}  // namespace hvdrun::device_probe
