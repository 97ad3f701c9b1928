#pragma once

#include <sys/socket.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/clock.h"
#include "runtime/host/transfer.h"

namespace hvdrun::runtime {

/// Notices a cut between this rank and a peer, on the TCP connections of a library that does not
/// show its sockets. The control channel cannot: it only joins each rank to rank 0. Thread-safe.
class PeerWatch {
 public:
  explicit PeerWatch(Duration limit) : limit_(limit) {}

  /// Where the library listens for `peer`, here and over there.
  void expect(int peer, const sockaddr_storage& here, const sockaddr_storage& there);

  /// Finds this process's sockets at those addresses, has the kernel probe them while they are
  /// idle, and makes them close-on-exec.
  void adopt_sockets();

  /// A host whose kernel has answered nothing for the limit. That of a stopped rank does answer.
  [[nodiscard]] std::optional<Silence> silence() const;

 private:
  struct Endpoint {
    std::string address;
    std::string port;
    auto operator<=>(const Endpoint&) const = default;
  };

  static Endpoint endpoint_of(const sockaddr_storage& address);
  static Endpoint endpoint_of(int fd, decltype(::getpeername) end);

  Duration limit_;
  mutable std::mutex mutex_;
  std::set<Endpoint> here_;
  std::multimap<Endpoint, int> there_;
  /// The far end of each descriptor. The library may close one, and its number be used again.
  std::map<int, Endpoint> sockets_;
};

}  // namespace hvdrun::runtime
