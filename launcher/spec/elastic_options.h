#pragma once

#include <climits>
#include <optional>
#include <string>

#include "base/clock.h"
#include "discovery/hostfile/host.h"

namespace hvdrun::elastic {

struct Options {
  /// A shell command that lists the hosts. Empty: they are those of the job's fixed list.
  std::string script;
  Duration script_timeout = std::chrono::seconds(30);
  std::optional<int> default_slots;  ///< For the script's lines that give none.
  std::optional<discovery::RanksPerHost> ranks_per_host;  ///< Replaces every line's count.

  int start_size = 1;
  int min_size = 1;
  int max_size = INT_MAX;
  std::optional<int> reset_limit;
  /// For each wait: for slots, for a new worker to reach init, for survivors to come back.
  Duration timeout = std::chrono::minutes(10);
  /// The ranks' own limit for a stall, if one is set. It bounds the wait for survivors too.
  std::optional<Duration> stall_limit;
  Duration shortest_cooldown = std::chrono::seconds(1);
  Duration longest_cooldown = std::chrono::hours(1);
};

}  // namespace hvdrun::elastic
