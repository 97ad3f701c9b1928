#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device_probe/host_report.h"

/// The rules by which a group of ranks chooses between the vendor's library and host memory. The
/// ranks apply them to what they find, and `hvdrun check` to what the probe finds. No I/O.
namespace hvdrun::device_probe {

inline constexpr char kPreferenceVariable[] = "HVDRUN_GPU_COLLECTIVES";

enum class RoutePreference : int32_t { kAuto, kVendor, kHost };

/// Empty text stands for kAuto. Throws InputError.
RoutePreference read_route_preference(std::string_view text);

/// "NCCL" or "RCCL".
const char* collectives_name(Vendor vendor);

/// "2.27.7", for what ncclGetVersion gives.
std::string collectives_version_text(int version);

/// The first version with communicators that do not block, and so can be aborted.
inline constexpr int kOldestCollectives = 21400;

/// Why this version of NCCL or RCCL cannot be used, or empty if it can.
std::string version_fault(Vendor vendor, int version);

/// What one rank brings to the choice.
struct RouteMember {
  RoutePreference preference = RoutePreference::kAuto;
  /// NVIDIA or AMD.
  Vendor vendor = Vendor::kNvidia;
  /// Equal for the ranks of one host.
  int host = 0;
  std::string pci_address;
  /// 0 without a usable library, and then `library_fault` says why.
  int version = 0;
  std::string library_fault;
  /// A clause that says that the kernels cannot be compiled for its GPU and why, or else empty.
  std::string kernel_fault;
};

/// Names the members with these indices in a message.
using DescribeMembers = std::function<std::string(const std::vector<int>&)>;

/// Why the members' tensors go through host memory, or empty if they do not. Throws Error if the
/// vendor's library is demanded and cannot serve.
std::string route_obstacle(std::span<const RouteMember> members, const DescribeMembers& describe);

}  // namespace hvdrun::device_probe
