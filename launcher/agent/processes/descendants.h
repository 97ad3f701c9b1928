#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"

namespace hvdrun::agent {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  bool suspended = false;
  bool ended = false;  ///< The process is a zombie.
};

std::optional<ProcessEntry> find_process(pid_t pid);

/// Every process that /proc shows, zombies included.
std::vector<ProcessEntry> list_processes();

/// Lists the descendants of `root`, parents first. If `root` is a subreaper, the list has all that
/// remains of what it ever started: neither setsid nor a double fork leaves its tree.
std::vector<ProcessEntry> descendants_of(pid_t root);
std::vector<ProcessEntry> descendants_among(const std::vector<ProcessEntry>& all, pid_t root);

/// The live processes among `all` that are in the session of `leader`, are `known`, or descend from
/// such a process. `all` and the result have parents first.
std::vector<ProcessEntry> processes_of_rank(const std::vector<ProcessEntry>& all, pid_t leader,
                                            std::set<pid_t> known = {});

void signal_descendants(int signal);

/// Kills and reaps this process's descendants until none is left or `wait_limit` has passed. This
/// process must be a subreaper.
void kill_descendants(Duration wait_limit);

}  // namespace hvdrun::agent
