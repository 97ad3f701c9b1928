#pragma once

#include <functional>
#include <optional>
#include <string>

#include "contract/rank_status.h"

namespace hvdrun::runtime {

/// Returns nullopt before init and after shutdown.
using EngineStatus = std::function<std::optional<contract::RankStatus>()>;

/// Starts a thread that answers `hvdrun status` until the process ends. The thread blocks on the
/// launcher's rendezvous store until a query arrives. An answer holds the engine's status and the
/// current WatchedWait. `process` is the launched rank, or the worker number in an elastic job.
void start_status_service(std::string address, int port, int process, EngineStatus engine_status);

}  // namespace hvdrun::runtime
