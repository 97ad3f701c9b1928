#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "launcher/protocol/connect_failure.h"
#include "launcher/transport/carrier/options.h"

namespace hvdrun::protocol {
struct Setup;
}

namespace hvdrun::transport {

/// The connection to a running agent. The agent was started with no arguments, in a session of its
/// own, with the other end of the stream as its stdin and stdout. Destroying the link closes the
/// stream, which tells the agent to clean up and exit; the agent is never killed. A link must not
/// outlive its loop.
class Link {
 public:
  virtual ~Link() = default;

  /// A non-blocking stream socket, owned by the link, that carries the agent's bytes and no
  /// others. Destroy its FdWatcher before the link, and write with MSG_NOSIGNAL.
  [[nodiscard]] virtual int fd() const = 0;
  /// "local", "libssh", "ssh" and so on.
  [[nodiscard]] virtual std::string kind() const = 0;
  /// The agent is the launcher's own child, and shares its environment.
  [[nodiscard]] virtual bool is_local() const { return false; }
  /// If another copy of hvdrun started the agent, returns that copy's settings, which apply on the
  /// agent's host. Null otherwise.
  [[nodiscard]] virtual const protocol::Setup* own_setup() const { return nullptr; }
  /// The tail of what the agent and its carrier wrote to stderr, to explain an early exit.
  [[nodiscard]] virtual std::string diagnostics() = 0;
  /// Ends the local program that carries the stream, such as ssh, which would otherwise keep
  /// waiting for an unresponsive host.
  virtual void abort() {}
};

/// Exactly one of `connected` and `failed` is called, from the loop and never inside connect(). Any
/// of the callbacks may destroy the ConnectAttempt.
struct Callbacks {
  std::function<void(std::unique_ptr<Link>)> connected;
  std::function<void(const ConnectFailure&)> failed;
  /// Optional. Reports why there is no link yet, as when an attempt has failed and a retry follows.
  std::function<void(const ConnectFailure&)> retrying;
};

/// A connection being set up. Destroying the ConnectAttempt cancels the set-up, without a callback.
class ConnectAttempt {
 public:
  virtual ~ConnectAttempt() = default;
};

}  // namespace hvdrun::transport
