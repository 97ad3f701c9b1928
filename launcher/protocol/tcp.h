#pragma once

#include <sys/socket.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/connect_failure.h"

namespace hvdrun::transport {

struct Endpoint {
  sockaddr_storage address{};
  socklen_t length = 0;
  std::string text;  ///< The address alone, in numeric form.
};

/// Blocks. Empty for an unknown name.
std::vector<Endpoint> resolve(const std::string& host, int port, int family);

/// A blocking socket that listens on all addresses, and its port: the first free one of the range,
/// or any for 0. Throws Error.
std::pair<Fd, int> listen_on_port(int low, int high);

/// Resolves a name on a thread that is abandoned if this is destroyed first, since getaddrinfo
/// cannot be interrupted. Calls back once from the loop, with no endpoints for an unknown name.
class Lookup {
 public:
  using Callback = std::function<void(std::vector<Endpoint>)>;
  Lookup(EventLoop& loop, const std::string& host, int port, int family, Callback callback);

 private:
  Fd done_;
  std::unique_ptr<FdWatcher> watcher_;
};

/// Connects to whichever endpoint answers first. A silent one delays the next only briefly.
/// Calls back once from the loop, with a non-blocking socket or a failure. It has no deadline.
class TcpDial {
 public:
  using Callback = std::function<void(Fd, std::optional<Failure>)>;
  TcpDial(EventLoop& loop, std::vector<Endpoint> endpoints, int port, Callback callback);

 private:
  struct Attempt {
    Fd socket;
    std::unique_ptr<FdWatcher> watcher;
  };

  void try_next();
  void check(std::list<Attempt>::iterator attempt);
  void note_error(int error);

  EventLoop& loop_;
  std::vector<Endpoint> endpoints_;
  int port_;
  Callback callback_;
  size_t next_ = 0;
  int error_ = 0;
  std::list<Attempt> attempts_;
  Timer timer_;
};

}  // namespace hvdrun::transport
