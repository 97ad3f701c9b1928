#pragma once

#include <optional>
#include <string>

#include "launcher/agent/processes/process_table.h"

namespace hvdrun::agent {

/// A rank's standby process (see Standbys), and the files through which the rank, the standby and
/// the agent communicate:
///
///     PATH.command   from the agent: the rank's command, for its hook to compare with its own
///     PATH           from the rank: its imports; written only if the command is Python, unwrapped
///     PATH.turn      a named pipe, on which the agent sends the standby its attempt's variables
class Standby {
 public:
  /// `rank` holds the options that the rank was started with. The folder of `path` must exist.
  /// Throws Error.
  Standby(ProcessTable& processes, std::string path, SpawnOptions rank, bool takes_input);
  /// Kills the standby process, unless it has become a rank.
  ~Standby();
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;

  /// Adds the variable that makes the rank list its imports.
  void ask_for_record(SpawnOptions& rank) const;
  /// Whether the rank has created PATH, which shows that its command runs the hook before any of
  /// the user's code.
  [[nodiscard]] bool can_start() const;
  [[nodiscard]] bool started() const { return started_; }
  /// Throws Error.
  void start();

  /// Turns the standby into the rank that `rank` describes. Returns nullopt if the standby is not
  /// running, or if the command, environment or anything else that an import may depend on differs.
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
