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
  /// Set only at kCalledInit. Empty even then if the rank did not answer, as when it is stopped.
  std::optional<contract::RankStatus> status;
  Stage stage = Stage::kCalledInit;
  /// What the rank's agent saw. Nothing if the rank has exited, or its host did not answer.
  std::optional<protocol::RankSnapshot> snapshot;
  /// Current CPU use, in cores. Empty for StatusRequest::kStacks.
  std::optional<double> busy_cores;
  bool awaited = false;  ///< Other ranks wait for it in torch.distributed.
  HVDRUN_WIRE_FIELDS(host, status, stage, snapshot, busy_cores, awaited)
};

/// What `hvdrun status` asks for. It is sent as one byte.
enum class StatusRequest : char { kTable = 't', kStacks = 's' };

/// The id and name in the job's record.
struct JobLabel {
  std::string id;
  std::string name;  ///< May be empty.
  HVDRUN_WIRE_FIELDS(id, name)
};

/// The launcher's answer to `hvdrun status`.
struct JobStatus {
  int pid = 0;
  std::string program;  ///< Without its arguments, which may hold secrets.
  double running_seconds = 0;
  std::vector<RankRow> ranks;
  JobLabel label;
  HVDRUN_WIRE_FIELDS(pid, program, running_seconds, ranks, label)
};

/// The ranks that the others wait for. These are the ranks that:
/// - have spent far less time waiting than most;
/// - are not waiting, or do not answer, while most ranks have been waiting for some seconds;
/// - have not called init while another rank has been waiting for some seconds; or
/// - are marked `awaited`.
std::vector<int> stragglers_of(const JobStatus& job);

}  // namespace hvdrun::launcher
