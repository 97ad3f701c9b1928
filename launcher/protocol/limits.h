#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/wire.h"

namespace hvdrun::protocol {

/// The umask and the resource limits that a child of the launcher would inherit.
struct Limits {
  uint32_t umask = 0;
  std::map<int, uint64_t> soft;  ///< By RLIMIT_ number.
  HVDRUN_WIRE_FIELDS(umask, soft)
};

/// Reading the umask changes it for a moment, so call this before any thread exists.
Limits own_limits();

/// Takes the launcher's umask and core file size, and raises each other limit to the launcher's as
/// far as this host allows. Those other limits are never lowered, since a login node's caps are not
/// meant for the ranks.
void adopt_limits(const Limits& launcher);

/// Call after adopt_limits(). Returns a message for each limit that is still below the launcher's
/// and low enough to harm a job. Locked memory matters only on a host with RDMA devices.
std::vector<std::string> limit_shortfalls(const Limits& launcher, bool has_rdma);

}  // namespace hvdrun::protocol
