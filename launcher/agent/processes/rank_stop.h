#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "launcher/agent/processes/descendants.h"

namespace hvdrun::agent {

/// Signals the processes of one rank to stop, in stages. The rank's program gets the signal first
/// (see recipients.h). Once the program has exited, its wrappers and children are signalled. No
/// process is signalled twice, and none gets SIGKILL. Meanwhile idle wrappers are kept suspended,
/// so that they do not start their next command.
class RankStop {
 public:
  /// `leader` is the process that the agent started, which leads the rank's session.
  RankStop(pid_t leader, int signal) : leader_(leader), signal_(signal) {}

  /// Suspends the wrapper shells, so that they cannot start a command that the next process list
  /// would miss.
  void pause_shells(const std::vector<ProcessEntry>& all);
  /// Records that all of the rank's processes got the signal from elsewhere.
  void assume_signalled(const std::vector<ProcessEntry>& all);

  /// Whether a signalled process is still running. While this is true, advance() signals nothing.
  [[nodiscard]] bool waiting() const;
  /// Starts the next stage if it is due. `all` is a fresh list of the agent's descendants.
  void advance(const std::vector<ProcessEntry>& all, TimePoint now);
  /// No process of the rank is left.
  [[nodiscard]] bool done() const { return done_; }

 private:
  void pause(pid_t wrapper);
  void signal_recipients(const std::vector<ProcessEntry>& rank);

  pid_t leader_;
  int signal_;
  bool first_round_ = true;
  bool done_ = false;
  std::set<pid_t> known_;  ///< Remembered so that a process that called setsid is still found.
  std::set<pid_t> paused_;
  std::set<pid_t> signalled_;
  std::vector<pid_t> busy_wrappers_;  ///< Found in the last stage, and signalled in the next.
  std::vector<pid_t> awaited_;
  std::optional<TimePoint> next_round_;
};

}  // namespace hvdrun::agent
