#include "launcher/job/signal_relay.h"

#include <csignal>

namespace hvdrun::launcher {
namespace {

// Time for the order to suspend to leave through the transport's threads, which stop with us.
constexpr Duration kSuspendDelay = std::chrono::milliseconds(200);

}  // namespace

bool SignalRelay::pass_on(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    send_(protocol::Signal{signal});
    return true;
  }
  if (signal != SIGTSTP) return false;
  send_(protocol::Suspend{true});
  suspension_.after(kSuspendDelay, [this] {
    std::raise(SIGSTOP);
    send_(protocol::Suspend{false});
  });
  return true;
}

}  // namespace hvdrun::launcher
