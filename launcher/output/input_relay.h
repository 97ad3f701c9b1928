#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/fd.h"

namespace hvdrun::launcher {

/// Reads the launcher's stdin, one piece at a time. Others share that descriptor, so it must stay
/// blocking, and is read on a thread. The process must ignore SIGTTIN, so that a job in the
/// background of a terminal keeps running.
class InputRelay {
 public:
  /// An empty piece is the end.
  InputRelay(EventLoop& loop, std::function<void(std::string)> piece);

  /// The last piece has been used.
  void read_more();

  /// While this is on, no relay reads from a terminal, whose keys are then a debugger's.
  static void leave_terminal_alone(bool on);

 private:
  std::function<void(std::string)> piece_;
  /// The thread's only tie to this object. It ends when this closes.
  Fd socket_;
  std::unique_ptr<FdWatcher> watcher_;
};

}  // namespace hvdrun::launcher
