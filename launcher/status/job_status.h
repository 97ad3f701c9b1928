#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contract/rank_status.h"

namespace hvdrun::launcher {

struct RankRow {
  std::string host;
  /// Nothing if the rank is outside init and shutdown, stopped, or no user of our runtime.
  std::optional<contract::RankStatus> status;
  HVDRUN_WIRE_FIELDS(host, status)
};

/// A running job, as its launcher tells `hvdrun status`.
struct JobStatus {
  int pid = 0;
  std::string program;  ///< Without its arguments, which may hold secrets.
  double running_seconds = 0;
  std::vector<RankRow> ranks;
  HVDRUN_WIRE_FIELDS(pid, program, running_seconds, ranks)
};

/// The ranks that the others wait for: those that have waited far less than most, and those that
/// are elsewhere or silent while most have been waiting for some seconds.
std::vector<int> stragglers_of(const JobStatus& job);

}  // namespace hvdrun::launcher
