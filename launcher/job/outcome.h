#pragma once

#include <string>

namespace hvdrun::launcher {

/// How an attempt at a job ended.
struct Outcome {
  int status = 0;
  /// The block to print last, without "hvdrun: "; empty if there is nothing to say.
  std::string report;
  /// It failed, rather than succeeded or was told to stop.
  bool worth_retrying = false;
  /// The host on which the failure began. Empty if that is not known, or was no single host.
  std::string host;
  /// As in protocol::Exit, for the rank that failed first.
  std::string recorded_error;
};

}  // namespace hvdrun::launcher
