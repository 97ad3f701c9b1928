#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/event_loop.h"
#include "base/fd.h"

/// TCP sockets. This wraps Boost.Asio so that the header is quick to compile. Every socket is
/// close-on-exec from its creation and has TCP_NODELAY. The classes follow the same lifetime rules
/// as the watchers in event_loop.h.
namespace hvdrun::net {

struct Endpoint {
  std::string text;  ///< The address alone, in numeric form.
  int port = 0;
};

/// Returns a socket's local address. An IPv4-mapped IPv6 address is returned as IPv4. Throws Error.
Endpoint local_endpoint(const Fd& socket);

std::string own_host_name();

struct Listener {
  Fd socket;  ///< Non-blocking.
  int port = 0;
};

/// Listens on the first free port from `low` to `high`, where 0 is any port. An empty `host` means
/// all addresses of both families, or of IPv4 on a host without IPv6. Throws Error.
Listener listen(const std::string& host, int low = 0, int high = 0);

/// Like listen(), but sets errno and returns nullopt if none of the ports can be bound.
std::optional<Listener> try_listen(const std::string& host, int low, int high);

/// The next waiting connection as a blocking socket, or an invalid descriptor with errno set.
Fd accept(int listener);

/// Accepts connections, and passes them on as non-blocking sockets.
class Acceptor {
 public:
  struct Callbacks {
    std::function<void(Fd)> accepted;
    /// Called with errno when a connection cannot be accepted for lack of descriptors or memory.
    /// The Acceptor retries after kPause, or on resume().
    std::function<void(int)> exhausted;
  };
  static constexpr auto kPause = std::chrono::milliseconds(50);

  Acceptor(EventLoop& loop, Listener listener, Callbacks callbacks);

  [[nodiscard]] int port() const { return listener_.port; }
  [[nodiscard]] int socket() const { return listener_.socket.get(); }
  /// Retries accepting before kPause is over. Call it after freeing a descriptor.
  void resume();

 private:
  void accept_one();

  Listener listener_;
  Callbacks callbacks_;
  FdWatcher watcher_;
  Timer pause_;
};

/// Resolves a host name on a separate thread, and calls back once from the loop, with no endpoints
/// if the look-up failed. A look-up cannot be interrupted, so destroying this object early leaves
/// the thread to finish by itself.
class Lookup {
 public:
  using Callback = std::function<void(std::vector<Endpoint>)>;

  /// `family` is AF_UNSPEC, AF_INET or AF_INET6.
  Lookup(EventLoop& loop, const std::string& host, int port, int family, Callback callback);
  ~Lookup();
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;

  /// Why the look-up failed. Call it only during or after the callback.
  [[nodiscard]] std::string error() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Connects to whichever endpoint answers first. Endpoints are tried in order, and the next attempt
/// starts after a short delay even if the earlier ones are still pending. Calls back once from the
/// loop, with a non-blocking socket or an errno value. There is no timeout.
class Dial {
 public:
  using Callback = std::function<void(Fd, int error)>;

  Dial(EventLoop& loop, std::vector<Endpoint> endpoints, Callback callback);
  ~Dial();
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// The blocking calls below run an EventLoop that the caller creates for the call, so they share no
// state with other threads or with a forked child.

/// Called about every 100 ms during a blocking call, and cancels the call by throwing. May be null.
using InterruptCheck = std::function<void()>;

/// Runs the loop until it is stopped.
void run(EventLoop& loop, const InterruptCheck& check);

class ConnectError : public Error {
 public:
  using Error::Error;
};

/// Resolves `host` and returns a connected non-blocking socket. The timeout `limit` starts after
/// the look-up, so that a slow name server cannot use it up. Throws ConnectError, or a plain Error
/// if this machine has run out of descriptors or memory.
Fd connect(EventLoop& loop, const std::string& host, int port, Duration limit,
           const InterruptCheck& check);

}  // namespace hvdrun::net
