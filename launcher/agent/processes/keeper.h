#pragma once

#include <cstdint>
#include <functional>

#include "base/fd.h"

namespace hvdrun::agent {

/// The process name of an agent, whatever its file is called.
inline constexpr char kAgentName[] = "hvdrun-agent";

/// The keeper's report to the agent that a signal has arrived.
struct SignalReport {
  uint8_t signal = 0;
  /// The keeper's parent got the signal, and passed it on. See protocol::relay_signal().
  bool relayed = false;
};

/// Runs `agent` in a child process, while this process becomes its supervisor, the keeper. If the
/// agent is killed, its processes are reparented to the keeper, which kills them. If the keeper is
/// killed, the agent reads end-of-file on `keeper_alive`. So no single SIGKILL leaves processes
/// behind. If the agent is suspended when the launcher's `stream` ends, the keeper resumes it so
/// that it can clean up. The keeper writes a SignalReport to `keeper_alive` for each SIGTERM and
/// each relayed signal that it gets, and forwards SIGINT and SIGHUP unchanged.
///
/// Returns the exit status in both processes. The keeper overwrites `argv[0]`, so that it survives
/// when processes named hvdrun are killed. Call this before any thread or event loop exists.
int run_with_keeper(char** argv, int stream, const std::function<int(Fd keeper_alive)>& agent);

}  // namespace hvdrun::agent
