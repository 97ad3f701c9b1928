#pragma once

#include <memory>

#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// Connects to agents that already listen on Options::agent_port.
std::unique_ptr<Route> make_port_route(EventLoop& loop, const Options& options);

}  // namespace hvdrun::transport
