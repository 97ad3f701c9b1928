#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device_probe/host_report.h"

/// The rules that decide whether a group of ranks sends GPU tensors through NCCL or RCCL, or
/// through host memory. The ranks apply the rules at run time, and `hvdrun check` applies them to
/// the probe's reports. No I/O.
namespace hvdrun::device_probe {

inline constexpr char kPreferenceVariable[] = "HVDRUN_GPU_COLLECTIVES";

enum class RoutePreference : int32_t { kAuto, kVendor, kHost };

/// Empty text stands for kAuto. Throws InputError.
RoutePreference read_route_preference(std::string_view text);

/// "NCCL" or "RCCL".
const char* collectives_name(Vendor vendor);

/// Formats a version from ncclGetVersion, as in "2.27.7".
std::string collectives_version_text(int version);

/// The first version of NCCL and RCCL with non-blocking communicators, which can be aborted.
inline constexpr int kOldestCollectives = 21400;

/// Why this version of NCCL or RCCL cannot be used, or empty if it can.
std::string version_fault(Vendor vendor, int version);

/// The facts about one rank that the choice depends on.
struct RouteMember {
  RoutePreference preference = RoutePreference::kAuto;
  /// NVIDIA or AMD.
  Vendor vendor = Vendor::kNvidia;
  /// Equal for the ranks of one host.
  int host = 0;
  std::string pci_address;
  /// The version of NCCL or RCCL. 0 if there is no usable library, and then `library_fault` says
  /// why.
  int version = 0;
  std::string library_fault;
  /// Empty if hvdrun's kernels can be compiled for the rank's GPU. Otherwise a clause for a
  /// message, which says that they cannot, and why.
  std::string kernel_fault;
};

/// Names the members with these indices in a message.
using DescribeMembers = std::function<std::string(const std::vector<int>&)>;

/// Returns why the members' tensors must go through host memory, or "" if NCCL or RCCL can be used.
/// Throws Error if a member prefers kVendor and the library cannot be used.
std::string route_obstacle(std::span<const RouteMember> members, const DescribeMembers& describe);

}  // namespace hvdrun::device_probe
