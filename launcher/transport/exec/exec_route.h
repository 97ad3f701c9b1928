#pragma once

#include <memory>

#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// Starts agents through Options::remote_exec, such as `kubectl exec`. If that program passes no
/// stdin, the agent dials back.
std::unique_ptr<Route> make_exec_route(EventLoop& loop, const Options& options);

}  // namespace hvdrun::transport
