#pragma once

#include <string>

namespace hvdrun::device_probe {

/// Returns a printable ASCII string that is equal for two processes exactly when they are on the
/// same host. It combines the kernel's boot id with the network and UTS namespaces, so pods on one
/// machine count as separate hosts.
std::string host_identity();

}  // namespace hvdrun::device_probe
