#pragma once

#include <memory>

#include "hvdrun/contexts.h"
#include "runtime/engine/engine.h"

namespace hvdrun::runtime {

/// One rank's end of a context, as hvdrun/contexts.h describes it. Thread-safe.
class Context {
 public:
  /// Throws Error or Interrupted.
  explicit Context(const hvdrun_context_options& options);

  /// Throws StatusError in a forked child, which has no engine threads.
  [[nodiscard]] const std::shared_ptr<Engine>& engine() const;

  /// Returns false if the deadline passes first. The rank has left even then, but its transfers may
  /// still be in progress.
  [[nodiscard]] bool leave(Leaving how, TimePoint deadline) const;
  void abort() const;

  /// Leaves every context of this process, which is about to exit with `status`.
  static void exit_all(int status);

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace hvdrun::runtime
