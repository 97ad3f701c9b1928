#pragma once

#include <functional>
#include <optional>
#include <string>

#include "contract/rank_status.h"

namespace hvdrun::runtime {

/// Gives nothing outside the time between init and shutdown.
using EngineStatus = std::function<std::optional<contract::RankStatus>()>;

/// Answers `hvdrun status` until the process ends, from a thread that sleeps on the launcher's
/// rendezvous until it is asked. An answer holds the engine's status and the current WatchedWait.
/// `process` is the rank as it was launched, or the worker's number in an elastic job.
void start_status_service(std::string address, int port, int process, EngineStatus engine_status);

}  // namespace hvdrun::runtime
