#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "discovery/hostfile/host.h"

namespace hvdrun::launcher {

/// For a job whose command runs once on each node. One copy of hvdrun leads, and the others follow.
struct JoinOptions {
  int min_copies = 1;
  int max_copies = 1;
  /// Copy 0 leads. If the copies have no numbers, the one that runs on `host` does.
  std::optional<int> node_rank;
  /// Where the leader listens.
  std::string host;
  int port = 0;
  /// Distinguishes jobs that have the same secret and port.
  std::string id;

  /// This copy's host name in the job. If empty, the machine's host name is used.
  std::string name;
  /// As in discovery::Host.
  std::optional<int> slots;
  int slots_without_gpus = 1;
  discovery::SlotRule slot_rule = discovery::SlotRule::kDefault;
  /// For the leader: --include and --exclude, which apply to the hosts that join.
  std::string include;
  std::string exclude;

  /// How long the copies wait for each other.
  Duration timeout{};
  /// How long the leader waits for more copies, once it has enough.
  Duration last_call = std::chrono::seconds(30);
  /// srun started the copies, so they share one output, and a copy that exits is not restarted.
  bool started_by_srun = false;
  /// The leader reaches the nodes by itself, so the followers only wait for the job's status.
  bool followers_idle = false;
  /// If not empty, why the job cannot run. The leader reports this only after the followers have
  /// connected, so that they receive it too.
  std::string refusal;
};

}  // namespace hvdrun::launcher
