#pragma once

#include <cstdint>
#include <string>

#include "base/wire.h"

/// How a rank's debugger talks to the launcher. A *session* is one thread's connection to its
/// agent, from a breakpoint until the thread continues without stepping. The agent numbers the
/// sessions, and forwards their frames without decoding them. launcher/debug/messages.h defines the
/// frames' contents.
namespace hvdrun::protocol {

struct FromDebugger {
  uint32_t session = 0;
  int process = 0;    ///< The index of the rank's ProcessId; -1 if the process is in no rank.
  std::string frame;  ///< Empty when the session has ended.
  HVDRUN_WIRE_FIELDS(session, process, frame)
};

struct ToDebugger {
  uint32_t session = 0;
  std::string frame;  ///< Empty to send SIGINT to the session's process.
  HVDRUN_WIRE_FIELDS(session, frame)
};

/// Whether any rank of the job is being debugged. While true, the ranks' stall timeouts are paused.
struct Debugging {
  bool active = false;
  HVDRUN_WIRE_FIELDS(active)
};

}  // namespace hvdrun::protocol
