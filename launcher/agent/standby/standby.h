#pragma once

#include <optional>
#include <string>

#include "launcher/agent/processes/process_table.h"

namespace hvdrun::agent {

/// The second process of one rank, and the files through which the two and the agent talk:
///
///     PATH.command   from the agent: the rank's command, for its hook to compare with its own
///     PATH           from the rank: its imports; made only if the command itself is that Python
///     PATH.turn      a named pipe, on which the agent sends the standby its attempt's variables
class Standby {
 public:
  /// `rank` is how the rank was started, and `path` is in an existing folder. Throws Error.
  Standby(ProcessTable& processes, std::string path, SpawnOptions rank, bool takes_input);
  /// Kills the process, unless it has become a rank.
  ~Standby();
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;

  /// Adds the variable that makes the rank list its imports.
  void ask_for_record(SpawnOptions& rank) const;
  /// Whether the rank has shown that its command runs the hook before any code of the user's.
  [[nodiscard]] bool can_start() const;
  [[nodiscard]] bool started() const { return started_; }
  /// Throws Error.
  void start();

  /// Makes the process the rank that `rank` describes. Nothing if it has died, or if anything that
  /// an import may have depended on is different.
  std::optional<PipedChild> become(const SpawnOptions& rank, bool takes_input);

 private:
  ProcessTable& processes_;
  std::string path_;
  SpawnOptions rank_;
  bool takes_input_;
  bool started_ = false;
  std::optional<PipedChild> child_;
  Fd turn_;
};

}  // namespace hvdrun::agent
