#pragma once

#include <list>
#include <memory>

#include "base/event_loop.h"
#include "launcher/agent/network/ports.h"
#include "launcher/agent/processes/process.h"

namespace hvdrun::agent {

/// Begins to connect. An invalid descriptor, with errno set, if that fails at once.
Fd start_call(const std::string& address, uint16_t port);

/// This host's part in trying addresses: it greets callers with its token, and calls other hosts
/// to see whether theirs comes back. It reads nothing from callers and sends nothing when calling,
/// so reaching the wrong machine does no harm.
class AddressCheck {
 public:
  AddressCheck(EventLoop& loop, std::optional<protocol::PortRange> ports, std::string token,
               Send send);

  void dial(const protocol::Dial& request);

 private:
  struct Call {
    protocol::Dial request;
    Fd socket;
    std::unique_ptr<FdWatcher> watcher;
    std::string greeting;
  };

  void greet();
  void hear(Call& call);
  void hang_up(Call& call, const std::string& error);

  EventLoop& loop_;
  std::string token_;
  Send send_;
  Listener listener_;
  FdWatcher callers_;
  std::list<Call> calls_;
};

}  // namespace hvdrun::agent
