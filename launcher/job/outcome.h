#pragma once

#include <string>

namespace hvdrun::launcher {

/// How an attempt at a job ended.
struct Outcome {
  int status = 0;
  /// The final message, without the "hvdrun: " prefix. Empty if there is nothing to print.
  std::string report;
  /// True if the attempt failed, and false if it succeeded or was told to stop.
  bool worth_retrying = false;
  /// The host on which the failure began. Empty if unknown, or if no single host is to blame.
  std::string host;
  /// As in protocol::Exit, for the rank that failed first.
  std::string recorded_error;
};

}  // namespace hvdrun::launcher
