#include "launcher/hosts/interface_filter.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"

namespace hvdrun::launcher {

std::optional<Subnet> Subnet::of(const std::string& address, int prefix_length) {
  Subnet subnet{.ipv6 = address.find(':') != std::string::npos};
  const int bits = subnet.ipv6 ? 128 : 32;
  if (::inet_pton(subnet.ipv6 ? AF_INET6 : AF_INET, address.c_str(), subnet.bytes.data()) != 1 ||
      prefix_length > bits) {
    return std::nullopt;
  }
  subnet.prefix_length = prefix_length < 0 ? bits : prefix_length;
  for (int bit = subnet.prefix_length; bit < bits; ++bit)
    subnet.bytes[bit / 8] &= ~(0x80 >> bit % 8);
  return subnet;
}

InterfaceFilter::InterfaceFilter(const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    text_ += (text_.empty() ? "" : ",") + entry;
    const bool excludes = entry.starts_with('^');
    Rule rule{.name = entry.substr(excludes ? 1 : 0)};
    const size_t slash = rule.name.find('/');
    if (slash == std::string::npos) {
      rule.subnet = Subnet::of(rule.name, -1);
    } else if (const auto length = parse_integer(rule.name.substr(slash + 1));
               length && *length >= 0 && *length <= 128) {
      rule.subnet = Subnet::of(rule.name.substr(0, slash), static_cast<int>(*length));
    }
    if (rule.name.empty() || (slash != std::string::npos && !rule.subnet)) {
      throw InputError(
          sformat("--network-interface: '{}' is neither a name nor a subnet\n"
                  "  Write eth0, 'ib*' or 10.1.0.0/16, with ^ in front to exclude.",
                  entry));
    }
    (excludes ? excluded_ : included_).push_back(std::move(rule));
  }
}

bool InterfaceFilter::Rule::matches(const device_probe::Interface& interface) const {
  if (subnet) return Subnet::of(interface.address, subnet->prefix_length) == subnet;
  return ::fnmatch(name.c_str(), interface.name.c_str(), 0) == 0;
}

std::optional<int> InterfaceFilter::preference(const device_probe::Interface& interface) const {
  const auto matches = [&](const Rule& rule) { return rule.matches(interface); };
  if (std::ranges::any_of(excluded_, matches)) return std::nullopt;
  const auto found = std::ranges::find_if(included_, matches);
  if (found == included_.end() && !included_.empty()) return std::nullopt;
  return static_cast<int>(found - included_.begin());
}

}  // namespace hvdrun::launcher
