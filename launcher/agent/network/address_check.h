#pragma once

#include <list>

#include "launcher/agent/network/ports.h"
#include "launcher/agent/network/tcp_exchange.h"
#include "launcher/agent/processes/process.h"

namespace hvdrun::agent {

/// This host's part in finding out which addresses are reachable. It sends its token to whoever
/// connects, and connects to other hosts to check that they send the expected token. It reads
/// nothing on incoming connections and sends nothing on outgoing ones, so reaching the wrong
/// machine does no harm.
class AddressCheck {
 public:
  AddressCheck(EventLoop& loop, std::optional<protocol::PortRange> ports, std::string token,
               Send send);
  /// For a host with no port to spare: makes outgoing connections only, and reports port 0 in
  /// protocol::Listening.
  AddressCheck(EventLoop& loop, Send send);

  void dial(const protocol::Dial& request);
  [[nodiscard]] bool is_calling() const { return !calls_.empty(); }

 private:
  EventLoop& loop_;
  Send send_;
  std::optional<net::Acceptor> acceptor_;
  std::list<std::optional<TcpExchange>> calls_;
};

}  // namespace hvdrun::agent
