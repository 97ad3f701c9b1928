#pragma once

#include <functional>
#include <optional>

#include "launcher/join/follower_acceptor.h"
#include "launcher/protocol/tcp.h"

namespace hvdrun::launcher {

/// One attempt of a follower to connect to the leader's port. Destroying it cancels the attempt.
class LeaderCall {
 public:
  /// All are called from the loop. `connected` and `failed` may destroy this object.
  struct Callbacks {
    /// Optional. Gets the leader's addresses, which may be none, and returns whether to connect.
    std::function<bool(const std::vector<net::Endpoint>&)> resolved;
    /// The stream is blocking.
    std::function<void(Connection)> connected;
    std::function<void(const transport::ConnectFailure&)> failed;
  };

  LeaderCall(EventLoop& loop, const JobSpec& spec, std::string key, Callbacks callbacks);

 private:
  void dial(std::vector<net::Endpoint> endpoints);
  void handshake_done(const std::string& error);
  void fail(const transport::ConnectFailure& failure);

  EventLoop& loop_;
  const int port_;
  const transport::TlsTunnel::Credentials credentials_;
  Callbacks callbacks_;
  Timer deadline_;
  std::optional<net::Lookup> lookup_;
  std::optional<transport::TcpDial> dial_;
  std::unique_ptr<transport::TlsTunnel> tunnel_;
};

}  // namespace hvdrun::launcher
