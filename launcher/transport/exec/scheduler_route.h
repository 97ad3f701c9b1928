#pragma once

#include <memory>

#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// Starts each agent as a task of the batch job, and has it dial back. Returns null unless
/// Options::remote_exec is the single word pbs_tmrsh, pbsdsh, blaunch or qrsh, or a path to one of
/// these.
std::unique_ptr<Route> make_scheduler_route(EventLoop& loop, const Options& options);

}  // namespace hvdrun::transport
