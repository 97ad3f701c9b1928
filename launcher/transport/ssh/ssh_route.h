#pragma once

#include <memory>

#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// Starts agents through libssh where that can honour the host's settings, and otherwise through
/// the ssh program.
std::unique_ptr<Route> make_ssh_route(EventLoop& loop, const Options& options);

}  // namespace hvdrun::transport
