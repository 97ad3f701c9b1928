#pragma once

#include <memory>

#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// Starts all agents of a Slurm allocation as one job step.
std::unique_ptr<Route> make_srun_route(EventLoop& loop, const Options& options);

}  // namespace hvdrun::transport
