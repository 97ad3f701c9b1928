#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "base/net.h"
#include "launcher/join/messages.h"
#include "launcher/protocol/tls_tunnel.h"

namespace hvdrun::launcher {

/// A TLS connection whose peer has proved that it has the shared key.
struct Connection {
  std::unique_ptr<transport::TlsTunnel> tunnel;
  Fd stream;  ///< The tunnel's plaintext end.
};

/// Accepts connections on the leader's port, and passes each on once it has completed the TLS
/// handshake and sent a Greeting. Anyone may connect, so connections that have not got that far are
/// limited in number and time.
class FollowerAcceptor {
 public:
  struct Callbacks {
    /// The stream is non-blocking.
    std::function<void(const Greeting&, Connection)> greeted;
    /// A peer's handshake failed because it has a different key.
    std::function<void()> wrong_key;
  };

  FollowerAcceptor(EventLoop& loop, net::Listener listener, std::string key, Callbacks callbacks);
  ~FollowerAcceptor();

 private:
  struct Caller;
  using CallerIterator = std::list<Caller>::iterator;

  void admit(Fd socket);
  void drop_oldest();
  void handshake_done(CallerIterator caller, bool proven);
  void read_greeting(CallerIterator caller);

  EventLoop& loop_;
  const transport::TlsTunnel::Credentials credentials_;
  Callbacks callbacks_;
  std::list<Caller> callers_;
  net::Acceptor acceptor_;
};

}  // namespace hvdrun::launcher
