#pragma once

#include <climits>
#include <optional>
#include <string>

#include "base/clock.h"
#include "discovery/hostfile/host.h"

namespace hvdrun::elastic {

struct Options {
  /// A shell command that lists the hosts. If empty, the job's fixed host list is used.
  std::string script;
  Duration script_timeout = std::chrono::seconds(30);
  std::optional<int> default_slots;  ///< For lines of the script's output without a slot count.
  std::optional<discovery::RanksPerHost> ranks_per_host;  ///< Replaces every line's count.

  int start_size = 1;
  int min_size = 1;
  int max_size = INT_MAX;
  std::optional<int> reset_limit;
  /// Limits each wait: for slots, for a new worker to reach init, and for surviving workers to
  /// rejoin.
  Duration timeout = std::chrono::minutes(10);
  /// The runtime's stall limit, if one is set. It also limits the wait for surviving workers.
  std::optional<Duration> stall_limit;
  Duration shortest_cooldown = std::chrono::seconds(1);
  Duration longest_cooldown = std::chrono::hours(1);
};

}  // namespace hvdrun::elastic
