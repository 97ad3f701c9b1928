#pragma once

#include <string>

#include "base/clock.h"

namespace hvdrun::transport {

enum class Cause {
  kUnknownName,
  kRefused,
  kUnreachable,
  kTimeout,
  kDropped,  ///< Closed before login, as a busy sshd does.
  kKeyRejected,
  kHostKeyChanged,
  kHostKeyUnknown,
  kAgentFailed,  ///< Logged in, but the agent did not start.
  kNoStdin,      ///< The remote-exec program forwards no stdin. The retry uses dial-back.
  kOther,
};

/// Why a host could not be reached. Neither text names the host, so equal failures can be grouped.
struct ConnectFailure {
  Cause cause = Cause::kOther;
  std::string message;  ///< One line, such as "connection refused on port 22".
  std::string hint;     ///< One sentence on what to do next; may be empty.
};

/// Builds the standard message and hint for `cause`. `detail`, such as " on port 22", is appended
/// to the message.
ConnectFailure make_failure(Cause cause, const std::string& detail = "");
ConnectFailure make_timeout(Duration waited, const std::string& detail = "");

}  // namespace hvdrun::transport
