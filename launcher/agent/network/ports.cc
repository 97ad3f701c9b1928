#include "launcher/agent/network/ports.h"

#include <netinet/in.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::agent {
namespace {

// Below the ports that the kernel gives to outgoing connections, and Kubernetes to services.
constexpr protocol::PortRange kQuietPorts{20000, 29999};

bool can_bind(int port, int reuse) {
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

net::Listener listen_anywhere(std::optional<protocol::PortRange> range) {
  if (!range) return net::listen("");
  const auto [low, high] = *range;
  if (auto listener = net::try_listen("", low, high)) return std::move(*listener);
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
    if (net::try_listen("", ports[i], ports[i])) found.push_back(ports[i]);
  }
  return found;
}

protocol::PortCounts count_free_ports(protocol::PortRange range) {
  protocol::PortCounts counts;
  for (int port = range.low; port <= range.high && counts.unused < counts.kMost; ++port) {
    const bool unused = can_bind(port, 0);
    counts.unused += unused;
    counts.reusable += unused || can_bind(port, 1);
  }
  return counts;
}

}  // namespace hvdrun::agent
