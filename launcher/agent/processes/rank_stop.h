#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "launcher/agent/processes/descendants.h"

namespace hvdrun::agent {

/// Asks the processes of one rank to stop, in rounds. The program gets the signal first (see
/// recipients.h). Once it has exited, its wrappers and its children get theirs. No process is
/// signalled twice, and none is killed. Meanwhile an idle wrapper is kept suspended, so
/// that it does not start its next command.
class RankStop {
 public:
  /// `leader` is the process that the agent started, which leads the rank's session.
  RankStop(pid_t leader, int signal) : leader_(leader), signal_(signal) {}

  /// Suspends the wrapper shells, so that the next list of processes shows all their commands.
  void pause_shells(const std::vector<ProcessEntry>& all);
  /// Takes it that all of the rank's processes have had the signal from elsewhere.
  void assume_signalled(const std::vector<ProcessEntry>& all);

  /// Whether a process that has had the signal still runs. Until none does, advance() is idle.
  [[nodiscard]] bool waiting() const;
  /// Starts the next round if it is due. `all` is a fresh list of the agent's descendants.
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
  std::set<pid_t> known_;  ///< Kept so that a process with a session of its own is not lost.
  std::set<pid_t> paused_;
  std::set<pid_t> signalled_;
  std::vector<pid_t> busy_wrappers_;  ///< Those of the last round, which the next one signals.
  std::vector<pid_t> awaited_;
  std::optional<TimePoint> next_round_;
};

}  // namespace hvdrun::agent
