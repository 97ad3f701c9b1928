#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contract/rank_status.h"
#include "launcher/protocol/snapshot.h"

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
  /// What the rank's agent saw. Nothing if the rank has exited, or its host did not answer.
  std::optional<protocol::RankSnapshot> snapshot;
  std::optional<double> busy_cores;  ///< Its CPU use just now. Not measured along with stacks.
  bool awaited = false;              ///< Other ranks wait for it in torch.distributed.
  HVDRUN_WIRE_FIELDS(host, status, stage, snapshot, busy_cores, awaited)
};

/// What `hvdrun status` asks for. It is sent as one byte.
enum class StatusRequest : char { kTable = 't', kStacks = 's' };

/// What the job's record knows it by.
struct JobLabel {
  std::string id;
  std::string name;  ///< May be empty.
  HVDRUN_WIRE_FIELDS(id, name)
};

/// A running job, as its launcher tells `hvdrun status`.
struct JobStatus {
  int pid = 0;
  std::string program;  ///< Without its arguments, which may hold secrets.
  double running_seconds = 0;
  std::vector<RankRow> ranks;
  JobLabel label;
  HVDRUN_WIRE_FIELDS(pid, program, running_seconds, ranks, label)
};

/// The ranks that the others wait for: those that have waited far less than most, those that are
/// elsewhere or silent while most have been waiting for some seconds, those that have not
/// called init while any has, and those that are `awaited`.
std::vector<int> stragglers_of(const JobStatus& job);

}  // namespace hvdrun::launcher
