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

/// A running agent. It was started with no arguments, in a session of its own, with the other end
/// of the stream as its stdin and stdout. Destroying the link ends the stream, which is the
/// agent's signal to clean up and exit; the agent is never killed. Must not outlive its loop.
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
  /// Set if another copy of hvdrun has started the agent, whose host keeps that copy's settings.
  [[nodiscard]] virtual const protocol::Setup* own_setup() const { return nullptr; }
  /// The end of what the agent and its carrier wrote to stderr, to explain an early end.
  [[nodiscard]] virtual std::string diagnostics() = 0;
  /// Ends a local program that carries it, such as ssh, which would wait for a silent host.
  virtual void abort() {}
};

/// Exactly one of `connected` and `failed` is called, from the loop and never inside connect().
/// Any of them may destroy the Request.
struct Callbacks {
  std::function<void(std::unique_ptr<Link>)> connected;
  std::function<void(const Failure&)> failed;
  /// Optional: why there is no link yet, as when an attempt has failed and another follows.
  std::function<void(const Failure&)> retrying;
};

/// A connection being set up. Destroying it cancels that, without a callback.
class Request {
 public:
  virtual ~Request() = default;
};

}  // namespace hvdrun::transport
