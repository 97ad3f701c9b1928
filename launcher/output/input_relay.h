#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/fd.h"

namespace hvdrun::launcher {

/// Reads the launcher's stdin, one piece at a time. Other processes share that descriptor, so it
/// must stay blocking, and is read on a thread. The process must ignore SIGTTIN, so that a job in
/// the background of a terminal keeps running.
class InputRelay {
 public:
  /// `piece` gets each piece of input. An empty piece means the end of the input.
  InputRelay(EventLoop& loop, std::function<void(std::string)> piece);

  /// Requests the next piece. Call it once the previous piece has been consumed.
  void read_more();

  /// While this is on, no relay reads from a terminal, so that a debugger gets the keys.
  static void leave_terminal_alone(bool on);

 private:
  std::function<void(std::string)> piece_;
  /// The thread's only link to this object. The thread exits when this socket closes.
  Fd socket_;
  std::unique_ptr<FdWatcher> watcher_;
};

}  // namespace hvdrun::launcher
