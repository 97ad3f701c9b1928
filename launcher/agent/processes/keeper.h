#pragma once

#include <cstdint>
#include <functional>

#include "base/fd.h"

namespace hvdrun::agent {

/// The process name of an agent, whatever its file is called.
inline constexpr char kAgentName[] = "hvdrun-agent";

/// What the keeper tells the agent of a signal.
struct KeeperNews {
  uint8_t signal = 0;
  /// The keeper's parent got the signal, and passed it on. See protocol::relay_signal().
  bool relayed = false;
};

/// Runs `agent` in a child process, and stays behind as its keeper: if the agent is killed, its
/// processes fall to the keeper, which kills them. If the keeper is killed, the descriptor given to
/// the agent reads as ended. So no single SIGKILL leaves anything behind. An agent that is stopped
/// when the launcher's `stream` ends is woken to clean up. For each SIGTERM to the keeper, and
/// each relayed signal, that descriptor yields a KeeperNews. SIGINT and SIGHUP are passed on as
/// they are.
///
/// Returns in both processes, with the exit status. The keeper overwrites `argv[0]`, so that
/// killing by the name hvdrun spares it. Call it before any thread or event loop exists.
int run_with_keeper(char** argv, int stream, const std::function<int(Fd keeper_alive)>& agent);

}  // namespace hvdrun::agent
