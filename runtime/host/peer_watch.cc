#include "runtime/host/peer_watch.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <filesystem>

#include "runtime/control/socket.h"

namespace hvdrun::runtime {
namespace {

/// TCP_USER_TIMEOUT would be simpler, but also ends a connection whose reader is only stopped.
bool is_silent(int fd, Duration limit) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  const std::chrono::milliseconds quiet(
      std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  // One probe may be on its way, after a long and harmless pause.
  return quiet > limit && (info.tcpi_retransmits > 0 || info.tcpi_probes > 1);
}

}  // namespace

PeerWatch::Endpoint PeerWatch::endpoint_of(const sockaddr_storage& address) {
  char host[NI_MAXHOST] = {};
  char port[NI_MAXSERV] = {};
  if (address.ss_family == AF_INET || address.ss_family == AF_INET6) {
    ::getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host, sizeof host,
                  port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  }
  return {host, port};
}

PeerWatch::Endpoint PeerWatch::endpoint_of(int fd, decltype(::getpeername) end) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  end(fd, reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(address);
}

void PeerWatch::expect(int peer, const sockaddr_storage& here, const sockaddr_storage& there) {
  const std::lock_guard lock(mutex_);
  here_.insert(endpoint_of(here));
  there_.emplace(endpoint_of(there), peer);
}

void PeerWatch::adopt_sockets() {
  const std::lock_guard lock(mutex_);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int fd = std::stoi(entry.path().filename());
    const Endpoint far_end = endpoint_of(fd, ::getpeername);
    if (!there_.contains(far_end) && !here_.contains(endpoint_of(fd, ::getsockname))) continue;
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (far_end.address.empty()) continue;
    keep_alive(fd, limit_);
    sockets_[fd] = far_end;
  }
}

std::optional<Silence> PeerWatch::silence() const {
  const std::lock_guard lock(mutex_);
  for (const auto& [fd, far_end] : sockets_) {
    if (!is_silent(fd, limit_) || endpoint_of(fd, ::getpeername) != far_end) continue;
    Silence silence{.address = far_end.address};
    for (const auto& [there, peer] : there_) {
      if (there.address == far_end.address) silence.ranks.push_back(peer);
    }
    std::ranges::sort(silence.ranks);
    return silence;
  }
  return std::nullopt;
}

}  // namespace hvdrun::runtime
