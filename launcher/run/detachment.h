#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace hvdrun::launcher {

/// Implements --detach. The process forks: the child becomes the launcher, in a new session, and
/// the parent waits until the ranks have started. Meanwhile the parent forwards its signals to the
/// child, and the child's messages go to the caller's stderr.
class Detachment {
 public:
  /// Returns only in the child. The parent prints the job's id and exits with 0, or exits with the
  /// child's status if the start fails. Call it before any thread starts. Throws Error.
  Detachment();

  /// Writes a launcher message to the caller's stderr. Does nothing after release(). Thread-safe.
  void show(std::string_view line);
  /// Closes the remaining descriptors inherited from the caller, and lets the parent print `id` and
  /// exit once the ranks run. Only the first call has an effect.
  void release(const std::string& id, bool through_mpirun);
  /// Ends the parent's wait for mpirun to start the ranks, in case they exited before the parent
  /// saw them. `failure` is the job's failure report if mpirun never started them, and otherwise
  /// empty. Only the first call after release() has an effect.
  void settle(const std::string& failure);

 private:
  std::mutex mutex_;
  Fd to_parent_;
  bool released_ = false;
  Fd callers_stderr_;
  /// Inherited descriptors, kept open until release() for flags such as `--agent-key /dev/fd/3`.
  std::vector<Fd> inherited_;
};

}  // namespace hvdrun::launcher
