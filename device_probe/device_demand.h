#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device_probe/host_report.h"
#include "device_probe/visibility.h"

/// Checks the hosts' probe reports against the devices that a job asks for. No I/O.
namespace hvdrun::device_probe {

/// The value of `--device`.
enum class DeviceKind : uint8_t { kAuto, kCpu, kGpu, kCuda, kRocm, kXpu };

/// Throws InputError, listing the valid names.
DeviceKind parse_device_kind(std::string_view name);

/// The GPUs that a job of this kind would use.
std::vector<Accelerator> gpus_for(DeviceKind kind, const HostReport& report);

struct PlannedHost {
  std::string name;
  int ranks = 0;
  HostReport report;
};

/// Throws InputError if a host with ranks has no GPU of this kind. The message names each such
/// host, and what the probe found there.
void require_device(DeviceKind kind, const std::vector<PlannedHost>& hosts);

/// Returns the warnings to print before the launch: probe problems, more ranks than GPUs, a mix of
/// hosts with and without GPUs, mixed vendors and differing driver versions. Hosts with the same
/// problem share a line.
std::vector<std::string> launch_warnings(DeviceKind kind, const std::vector<PlannedHost>& hosts);

/// The changes to a rank's environment that hide this host's GPUs of other kinds.
VariableChanges device_variables(DeviceKind kind, const HostReport& report);

}  // namespace hvdrun::device_probe
