#pragma once

#include <list>
#include <optional>

#include "launcher/agent/network/tcp_exchange.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Delivers protocol::Notice messages to this host's Horovod workers, over loopback only. A failed
/// delivery is not retried here, since the launcher sends the notice again.
class WorkerNotifier {
 public:
  explicit WorkerNotifier(EventLoop& loop) : loop_(loop) {}

  void deliver(const protocol::Notice& notice);

 private:
  EventLoop& loop_;
  std::list<std::optional<TcpExchange>> calls_;
};

}  // namespace hvdrun::agent
