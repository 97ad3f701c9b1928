#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

struct SpawnOptions {
  std::vector<std::string> command;
  protocol::Environment environment;
  std::string directory;
  std::vector<int> cpus;
  int input = -1;  ///< -1 shares the agent's, which is /dev/null.
  int output = -1;
  int errors = -1;
};

/// Forks a child that has default signal handling, leads a new session and dies with the agent.
/// Returns 0 in the child.
pid_t fork_child();

/// Never waits for the program to load, which may be on a slow file system. A child that cannot
/// run it says why on its stderr and exits with 127 or 126, as under a shell.
pid_t spawn(const SpawnOptions& options);

/// Leaves only the standard streams.
void close_other_descriptors();

/// Makes `environment` this process's own.
void replace_environment(const protocol::Environment& environment);

}  // namespace hvdrun::agent
