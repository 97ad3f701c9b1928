#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/net.h"

namespace hvdrun::agent {

/// A short exchange over TCP: connects, sends `request`, and reads until the peer closes or
/// `wants_more` returns false. Destroying the TcpExchange closes the connection.
class TcpExchange {
 public:
  /// Is given everything read so far, and returns whether to keep reading.
  using WantsMore = std::function<bool(const std::string& answer)>;
  /// Called once from the loop, with what was read and an errno value or 0. It may destroy the
  /// call.
  using Done = std::function<void(const std::string& answer, int error)>;

  /// `request` must be small enough for a new socket's buffer.
  TcpExchange(EventLoop& loop, const net::Endpoint& to, std::string request, WantsMore wants_more,
              Done done);

 private:
  void send(EventLoop& loop, const std::string& request);
  void read();
  void finish(int error);

  WantsMore wants_more_;
  Done done_;
  std::string answer_;
  Fd socket_;
  std::optional<FdWatcher> watcher_;
  net::Dial dial_;
};

}  // namespace hvdrun::agent
