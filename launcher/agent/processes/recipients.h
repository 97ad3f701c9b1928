#pragma once

#include <sys/types.h>

#include <vector>

#include "launcher/agent/processes/descendants.h"

/// Chooses which of a rank's processes get a signal. The command that the agent started may be a
/// wrapper, such as a shell script or `timeout`, around the real program. That program may have
/// children, such as data loaders, which must not be disturbed while it saves a checkpoint.
///
/// A signal goes directly to the program and not to its wrappers, so it arrives exactly once
/// whether or not they would forward it. If the program has no handler and a wrapper does, the
/// wrapper gets the signal. `rank` is always the list of one rank's live processes.
namespace hvdrun::agent {

struct Recipients {
  std::vector<pid_t> processes;
  /// The wrappers around `processes`, which might start another command once the program has
  /// exited. An idle wrapper only waits, and can be suspended. A busy wrapper may be relaying the
  /// program's output.
  std::vector<pid_t> idle_wrappers;
  std::vector<pid_t> busy_wrappers;
};

/// For SIGINT, SIGTERM or SIGQUIT. There is at least one recipient if there is any process.
Recipients recipients_of_stop(const std::vector<ProcessEntry>& rank, int signal);

/// For SIGUSR1 or SIGUSR2, after which the rank runs on.
std::vector<pid_t> recipients_of_warning(const std::vector<ProcessEntry>& rank, int signal);

/// The shells that are wrappers, and not part of the program.
std::vector<pid_t> wrapper_shells(const std::vector<ProcessEntry>& rank, int signal);

bool is_shell(pid_t pid);
bool ignores(pid_t pid, int signal);

}  // namespace hvdrun::agent
