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

/// TCP on Boost.Asio, behind a header that is quick to compile. Every socket is close-on-exec from
/// its creation and has TCP_NODELAY. The classes follow the rules of the event loop's watchers.
namespace hvdrun::net {

struct Endpoint {
  std::string text;  ///< The address alone, in numeric form.
  int port = 0;
};

/// This side of a socket. An IPv4 address that is mapped into IPv6 reads as IPv4. Throws Error.
Endpoint local_endpoint(const Fd& socket);

std::string own_host_name();

struct Listener {
  Fd socket;  ///< Non-blocking.
  int port = 0;
};

/// Listens on the first free port from `low` to `high`, where 0 is any port. An empty `host` means
/// all addresses of both families, or of IPv4 on a host without IPv6. Throws Error.
Listener listen(const std::string& host, int low = 0, int high = 0);

/// The same, but returns nothing, with errno set, if no port can be had.
std::optional<Listener> try_listen(const std::string& host, int low, int high);

/// The next waiting connection as a blocking socket, or an invalid descriptor with errno set.
Fd accept(int listener);

/// Accepts connections, and passes them on as non-blocking sockets.
class Acceptor {
 public:
  struct Callbacks {
    std::function<void(Fd)> accepted;
    /// Gets errno when a connection waits, but descriptors or memory have run out. The next try
    /// comes after kPause, or on resume().
    std::function<void(int)> exhausted;
  };
  static constexpr auto kPause = std::chrono::milliseconds(50);

  Acceptor(EventLoop& loop, Listener listener, Callbacks callbacks);

  [[nodiscard]] int port() const { return listener_.port; }
  [[nodiscard]] int socket() const { return listener_.socket.get(); }
  /// Ends a pause early, for an owner that has freed a descriptor.
  void resume();

 private:
  void accept_one();

  Listener listener_;
  Callbacks callbacks_;
  FdWatcher watcher_;
  Timer pause_;
};

/// Resolves a name on a thread that is abandoned if this is destroyed first, since a look-up cannot
/// be interrupted. Calls back once from the loop, with no endpoints if the look-up failed.
class Lookup {
 public:
  using Callback = std::function<void(std::vector<Endpoint>)>;

  /// `family` is AF_UNSPEC, AF_INET or AF_INET6.
  Lookup(EventLoop& loop, const std::string& host, int port, int family, Callback callback);
  ~Lookup();
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;

  /// Why there were no endpoints. Call it only once the callback has begun.
  [[nodiscard]] std::string error() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Connects to whichever endpoint answers first. A silent one delays the next only briefly. Calls
/// back once from the loop, with a non-blocking socket or an errno value. It has no deadline.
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

// Blocking calls run a loop that the caller makes for the purpose. So they share no state with
// other threads or with a forked child.

/// If set, it is called about every 100 ms during a wait, and throws to end the wait.
using InterruptCheck = std::function<void()>;

/// Runs the loop until it is stopped.
void run(EventLoop& loop, const InterruptCheck& check);

class ConnectError : public Error {
 public:
  using Error::Error;
};

/// Resolves `host` and returns a connected non-blocking socket. `limit` starts after the look-up,
/// so that a slow name server cannot use it up. Throws ConnectError, or a plain Error if this
/// side is short of descriptors or memory.
Fd connect(EventLoop& loop, const std::string& host, int port, Duration limit,
           const InterruptCheck& check);

}  // namespace hvdrun::net
