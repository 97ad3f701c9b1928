#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// One run of py-spy, which reads a Python process's stacks from its memory without the process's
/// cooperation and without pausing it. py-spy runs as a child of the agent, and ProcessTable reaps
/// it.
class PySpy {
 public:
  /// `ended` is called once from the loop, and may destroy this object. Throws Error.
  PySpy(EventLoop& loop, pid_t target, EventLoop::Callback ended);
  /// Kills py-spy if it still runs.
  ~PySpy();
  PySpy(const PySpy&) = delete;
  PySpy& operator=(const PySpy&) = delete;

  [[nodiscard]] bool ended() const { return !output_.watcher && !errors_.watcher; }
  /// The main thread comes first. Empty until ended(), and if py-spy failed.
  [[nodiscard]] const std::vector<protocol::ThreadStack>& threads() const { return threads_; }
  /// Explains to the user why py-spy failed. Call it only after a failed run.
  [[nodiscard]] std::string why_no_stack() const;
  /// Whether py-spy has failed for a reason that may be temporary.
  [[nodiscard]] bool worth_retrying() const;

 private:
  struct Stream {
    Fd fd;
    std::optional<FdWatcher> watcher;
    std::string text;
  };

  void watch(EventLoop& loop, Stream& stream, Fd fd);
  void read(Stream& stream);

  pid_t target_;
  pid_t pid_ = 0;
  EventLoop::Callback ended_;
  Stream output_;
  Stream errors_;
  std::vector<protocol::ThreadStack> threads_;
};

}  // namespace hvdrun::agent
