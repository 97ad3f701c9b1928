#pragma once

#include <sys/socket.h>

#include "base/net.h"
#include "launcher/protocol/connect_failure.h"

namespace hvdrun::transport {

using net::Endpoint;
using net::Lookup;

/// A net::Dial that reports an error as a ConnectFailure instead of an errno value.
class TcpDial {
 public:
  using Callback = std::function<void(Fd, std::optional<ConnectFailure>)>;
  TcpDial(EventLoop& loop, std::vector<Endpoint> endpoints, int port, Callback callback);

 private:
  net::Dial dial_;
};

}  // namespace hvdrun::transport
