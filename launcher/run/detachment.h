#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace hvdrun::launcher {

/// Carries out --detach. The process forks: the child becomes the launcher, in a session of its
/// own, and the parent stands in for it until the ranks have started. Meanwhile the parent passes
/// on its signals, and the child's messages go to the caller's stderr.
class Detachment {
 public:
  /// Returns only in the child. The parent prints the job's id and exits with 0, or exits with the
  /// child's status if the start fails. Call it before any thread starts. Throws Error.
  Detachment();

  /// Shows the caller one of the launcher's messages, until release(). Thread-safe.
  void show(std::string_view line);
  /// Closes what is left of the caller's descriptors, and lets the parent return `id` once the
  /// ranks run. Only the first call counts.
  void release(const std::string& id, bool through_mpirun);
  /// For a parent that has not seen mpirun start the ranks before they were gone. `failure` is the
  /// job's last block if mpirun never did, or else empty. Only the first call counts.
  void settle(const std::string& failure);

 private:
  std::mutex mutex_;
  Fd to_parent_;
  bool released_ = false;
  Fd callers_stderr_;
  /// The start may still need these, as for `--agent-key /dev/fd/3`.
  std::vector<Fd> inherited_;
};

}  // namespace hvdrun::launcher
