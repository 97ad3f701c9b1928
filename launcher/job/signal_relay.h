#pragma once

#include <functional>

#include "base/event_loop.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// Passes on the signals that do not end a job: SIGUSR1 and SIGUSR2, and SIGTSTP, which suspends
/// the ranks and then the launcher. Use it from the loop's thread.
class SignalRelay {
 public:
  using SendToAll = std::function<void(const protocol::ToAgent&)>;

  SignalRelay(EventLoop& loop, SendToAll send) : send_(std::move(send)), suspension_(loop) {}

  /// False if the signal is not one of those.
  [[nodiscard]] bool pass_on(int signal);

 private:
  SendToAll send_;
  Timer suspension_;
};

}  // namespace hvdrun::launcher
