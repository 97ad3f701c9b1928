#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contract/rank_status.h"

namespace hvdrun::launcher {

struct RankRow {
  enum class Stage : uint8_t {
    kBeforeInit,  ///< A program that does not use our runtime stays here until it exits.
    kCalledInit,
    kExited,
  };

  std::string host;
  /// Only at kCalledInit, and not even then if the rank is stopped.
  std::optional<contract::RankStatus> status;
  Stage stage = Stage::kCalledInit;
  HVDRUN_WIRE_FIELDS(host, status, stage)
};

/// A running job, as its launcher tells `hvdrun status`.
struct JobStatus {
  int pid = 0;
  std::string program;  ///< Without its arguments, which may hold secrets.
  double running_seconds = 0;
  std::vector<RankRow> ranks;
  HVDRUN_WIRE_FIELDS(pid, program, running_seconds, ranks)
};

/// The ranks that the others wait for: those that have waited far less than most, those that are
/// elsewhere or silent while most have been waiting for some seconds, and those that have not
/// called init while any has.
std::vector<int> stragglers_of(const JobStatus& job);

}  // namespace hvdrun::launcher
