#include "launcher/agent/network/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::agent {
namespace {

// Below the ports that the kernel gives to outgoing connections, and Kubernetes to services.
constexpr protocol::PortRange kQuietPorts{20000, 29999};

std::optional<Listener> try_listen(uint16_t port) {
  constexpr int kType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  Fd socket(::socket(AF_INET6, kType, 0));
  const bool has_v6 = static_cast<bool>(socket);
  if (has_v6) {
    const int off = 0;
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  } else {
    socket.reset(::socket(AF_INET, kType, 0));
  }
  if (!socket) return std::nullopt;
  auto* address = has_v6 ? reinterpret_cast<sockaddr*>(&v6) : reinterpret_cast<sockaddr*>(&v4);
  socklen_t size = has_v6 ? sizeof v6 : sizeof v4;
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (::bind(socket.get(), address, size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), address, &size) != 0) {
    return std::nullopt;
  }
  return Listener{std::move(socket), ntohs(has_v6 ? v6.sin6_port : v4.sin_port)};
}

}  // namespace

Listener listen_anywhere(std::optional<protocol::PortRange> range) {
  const auto [low, high] = range.value_or(protocol::PortRange{});
  for (int port = low; port <= high; ++port) {
    if (auto listener = try_listen(port)) return std::move(*listener);
  }
  if (!range) throw_errno("cannot listen on a TCP port");
  throw Error(sformat("no port from {} to {} is free ({})", low, high, errno_text()));
}

std::vector<uint16_t> find_free_ports(size_t count, std::optional<protocol::PortRange> range) {
  const auto [low, high] = range.value_or(kQuietPorts);
  std::vector<uint16_t> ports(high - low + 1);
  std::iota(ports.rbegin(), ports.rend(), low);
  // The job's other listeners fill a range from its low end, so start with the upper half.
  std::shuffle(ports.begin(), ports.begin() + ports.size() / 2,
               std::minstd_rand(std::random_device()()));
  std::vector<uint16_t> found;
  for (size_t i = 0; i < ports.size() && found.size() < count; ++i) {
    if (try_listen(ports[i])) found.push_back(ports[i]);
  }
  return found;
}

}  // namespace hvdrun::agent
