#pragma once

#include <sys/types.h>

#include <vector>

namespace hvdrun::agent {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
};

/// Every process that /proc shows, zombies included.
std::vector<ProcessEntry> list_processes();

/// What descends from `root`, parents first. Under a subreaper, that is everything it ever started:
/// neither setsid nor a double fork leaves the tree.
std::vector<ProcessEntry> descendants_of(pid_t root);

void signal_descendants(int signal);

}  // namespace hvdrun::agent
