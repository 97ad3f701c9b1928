#include "device_probe/gpu_route.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "base/setting.h"

namespace hvdrun::device_probe {
namespace {

/// An obstacle to the vendor's library that even RoutePreference::kVendor cannot override, or "".
std::string hard_obstacle(std::span<const RouteMember> members, const DescribeMembers& describe) {
  const RouteMember& first = members.front();
  const auto who = [&](const RouteMember& member) {
    return describe({static_cast<int>(&member - &first)});
  };
  const char* library = collectives_name(first.vendor);
  for (const RouteMember& member : members) {
    if (member.vendor == first.vendor) continue;
    return sformat("{} has an {} GPU and {} an {} one", who(first), vendor_name(first.vendor),
                   who(member), vendor_name(member.vendor));
  }
  for (const RouteMember& member : members) {
    if (member.version != 0) continue;
    return sformat("{} has no {}: {}", who(member), library, member.library_fault);
  }
  for (const RouteMember& member : members) {
    if (member.kernel_fault.empty()) continue;
    return sformat("on {}, {}", who(member), member.kernel_fault);
  }
  for (const RouteMember& member : members) {
    if (member.version == first.version) continue;
    return sformat("{} has {} {} and {} has {}", who(first), library,
                   collectives_version_text(first.version), who(member),
                   collectives_version_text(member.version));
  }
  return "";
}

/// Compares PCI addresses, as NCCL does, so the MIG instances of one card count as sharing it.
std::string shared_gpu(std::span<const RouteMember> members, const DescribeMembers& describe) {
  std::map<std::pair<int, std::string>, std::vector<int>> users;
  for (int index = 0; index < std::ssize(members); ++index) {
    users[{members[index].host, members[index].pci_address}].push_back(index);
  }
  for (const auto& [gpu, indices] : users) {
    if (indices.size() > 1) return sformat("{} share the GPU {}", describe(indices), gpu.second);
  }
  return "";
}

}  // namespace

RoutePreference read_route_preference(std::string_view text) {
  using enum RoutePreference;
  if (text.empty()) return kAuto;
  constexpr RoutePreference kPreferences[] = {kAuto, kVendor, kHost};
  return kPreferences[read_choice(kPreferenceVariable, text, {"auto", "vendor", "host"})];
}

const char* collectives_name(Vendor vendor) { return vendor == Vendor::kNvidia ? "NCCL" : "RCCL"; }

std::string collectives_version_text(int version) {
  // Up to 2.8 the major version counted thousands.
  const int major_unit = version < 10000 ? 1000 : 10000;
  return sformat("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
}

std::string version_fault(Vendor vendor, int version) {
  if (version >= kOldestCollectives) return "";
  return sformat("{} {} is older than {}", collectives_name(vendor),
                 collectives_version_text(version), collectives_version_text(kOldestCollectives));
}

std::string route_obstacle(std::span<const RouteMember> members, const DescribeMembers& describe) {
  const auto any_prefers = [&](RoutePreference preference) {
    return std::ranges::find(members, preference, &RouteMember::preference) != members.end();
  };
  if (any_prefers(RoutePreference::kHost)) return sformat("{} is 'host'", kPreferenceVariable);
  const std::string obstacle = hard_obstacle(members, describe);
  if (!any_prefers(RoutePreference::kVendor)) {
    return obstacle.empty() ? shared_gpu(members, describe) : obstacle;
  }
  if (obstacle.empty()) return "";
  throw Error(sformat("{} is 'vendor', but {}", kPreferenceVariable, obstacle));
}

}  // namespace hvdrun::device_probe
