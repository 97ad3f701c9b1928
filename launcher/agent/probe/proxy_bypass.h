#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// If `environment` names a proxy, adds `addresses` to its lists of hosts to reach directly.
/// Python's urllib and gRPC would otherwise ask the proxy for them, even for a loopback address.
void bypass_proxy(protocol::Environment& environment, const std::vector<std::string>& addresses);

}  // namespace hvdrun::agent
