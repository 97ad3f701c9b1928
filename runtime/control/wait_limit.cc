#include "runtime/control/wait_limit.h"

#include <poll.h>

namespace hvdrun::runtime {

bool WaitLimit::lasts() const {
  if (interrupted && interrupted()) throw Interrupted();
  return Clock::now() < deadline;
}

bool WaitLimit::await(const Fd& socket, short events) const {
  pollfd watched{.fd = socket.get(), .events = events};
  while (::poll(&watched, 1, kPollMilliseconds) <= 0) {
    if (!lasts()) return false;
  }
  return true;
}

}  // namespace hvdrun::runtime
