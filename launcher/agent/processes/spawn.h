#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

struct SpawnOptions {
  std::vector<std::string> command;
  protocol::Environment environment;
  std::string directory;
  std::vector<int> cpus;
  int input = -1;  ///< -1 inherits the agent's stdin, which is /dev/null.
  int output = -1;
  int errors = -1;
};

/// Forks a child that has default signal handling, leads a new session and dies with the agent.
/// Returns 0 in the child.
pid_t fork_child();

/// Does not wait for the program to load, since it may be on a slow file system. If the program
/// cannot be run, the child says why on its stderr and exits with 127 or 126, as a shell does.
pid_t spawn(const SpawnOptions& options);

/// A child, and this process's ends of the pipes that are its standard streams.
struct PipedChild {
  pid_t pid = 0;
  Fd input;  ///< Unset if the child takes no input.
  Fd output;
  Fd errors;
};

/// Like spawn(), with new pipes as the standard streams. The descriptors in `options` are ignored.
PipedChild spawn_piped(SpawnOptions options, bool takes_input);

/// Closes every descriptor except stdin, stdout and stderr.
void close_other_descriptors();

/// Makes `environment` this process's own.
void replace_environment(const protocol::Environment& environment);

}  // namespace hvdrun::agent
