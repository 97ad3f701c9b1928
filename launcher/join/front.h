#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "base/net.h"
#include "launcher/join/messages.h"
#include "launcher/protocol/tls_tunnel.h"

namespace hvdrun::launcher {

/// A connection whose peer holds the key.
struct Connection {
  std::unique_ptr<transport::TlsTunnel> tunnel;
  Fd stream;  ///< The tunnel's plain end.
};

/// The leader's port. It passes on connections once they have proved the key and sent a greeting.
/// Anyone may connect, so the number and the time of those that have not are bounded.
class Front {
 public:
  struct Callbacks {
    /// The stream is non-blocking.
    std::function<void(const Greeting&, Connection)> greeted;
    /// A caller spoke TLS with another key.
    std::function<void()> wrong_key;
  };

  Front(EventLoop& loop, net::Listener listener, std::string key, Callbacks callbacks);
  ~Front();

 private:
  struct Caller;
  using Place = std::list<Caller>::iterator;

  void admit(Fd socket);
  void drop_oldest();
  void shaken(Place caller, bool proven);
  void read_greeting(Place caller);

  EventLoop& loop_;
  const transport::TlsTunnel::Credentials credentials_;
  Callbacks callbacks_;
  std::list<Caller> callers_;
  net::Acceptor acceptor_;
};

}  // namespace hvdrun::launcher
