#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// One run of py-spy, which reads the stacks of a Python process from its memory, without its help
/// and without pausing it. py-spy is a child of the agent, which ProcessTable reaps.
class PySpy {
 public:
  /// `ended` is called once from the loop, and may destroy this object. Throws Error.
  PySpy(EventLoop& loop, pid_t target, EventLoop::Callback ended);
  /// Kills py-spy if it still runs.
  ~PySpy();
  PySpy(const PySpy&) = delete;
  PySpy& operator=(const PySpy&) = delete;

  [[nodiscard]] bool ended() const { return !output_.watcher && !errors_.watcher; }
  /// The main thread first. Empty until it has ended, and if it failed.
  [[nodiscard]] const std::vector<protocol::ThreadStack>& threads() const { return threads_; }
  /// For a run that has failed.
  [[nodiscard]] std::string why_no_stack() const;
  /// It has failed, for a reason that may pass.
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
