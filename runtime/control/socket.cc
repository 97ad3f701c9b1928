#include "runtime/control/socket.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/net.h"
#include "base/unix_socket.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

Fd open_unix_socket() {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) throw_errno("cannot open a socket");
  return socket;
}

/// All zeros if the socket has none.
tcp_info tcp_info_of(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

Fd listen_tcp(const std::string& address, const std::vector<int>& ports) {
  return net::listen(address, ports.front(), ports.back()).socket;
}

Fd connect_tcp(const std::string& host, int port, const WaitLimit& wait_limit) {
  constexpr Duration kShortest = std::chrono::milliseconds(WaitLimit::kPollMilliseconds);
  EventLoop loop;
  return net::connect(loop, host, port, std::max(wait_limit.deadline - Clock::now(), kShortest),
                      [&] { static_cast<void>(wait_limit.lasts()); });
}

void keep_alive(int socket, Duration limit) {
  const auto set = [socket](int level, int option, int value) {
    ::setsockopt(socket, level, option, &value, sizeof value);
  };
  const auto seconds = static_cast<int>(to_seconds(limit));
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, std::clamp(seconds / 4, 1, 600));
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::clamp(seconds / 12, 1, 1200));
  set(IPPROTO_TCP, TCP_KEEPCNT, 127);  // The most there is. The caller decides when to give up.
}

void end_when_silent(const Fd& socket, int seconds) {
  keep_alive(socket.get(), std::chrono::seconds(seconds));
  const int milliseconds = seconds * 1000;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

bool is_unanswered(int socket, Duration limit) {
  const tcp_info info = tcp_info_of(socket);
  const std::chrono::milliseconds quiet(
      std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  // A single unanswered probe may still be in flight after a long but harmless idle period.
  return quiet > limit && (info.tcpi_retransmits > 0 || info.tcpi_probes > 1);
}

uint64_t bytes_moved(int socket) {
  const tcp_info info = tcp_info_of(socket);
  return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}

int local_port(const Fd& socket) { return net::local_endpoint(socket).port; }

std::string local_address(const Fd& socket) { return net::local_endpoint(socket).text; }

Fd listen_unix(const std::string& name) {
  Fd socket = open_unix_socket();
  if (!at_abstract_name(::bind, socket, name)) throw_errno("cannot bind a local socket");
  if (::listen(socket.get(), INT32_MAX) != 0) throw_errno("cannot listen on a local socket");
  set_nonblocking(socket.get());
  return socket;
}

Fd connect_unix(const std::string& name) {
  Fd socket = open_unix_socket();
  if (!at_abstract_name(::connect, socket, name)) {
    throw FailureError({.kind = Failure::Kind::kExiting,
                        .text = "its local socket does not answer: " + errno_text()});
  }
  if (!is_own_user(socket)) throw Error("its local socket belongs to another user");
  return socket;
}

bool is_unix(const Fd& socket) {
  int family = 0;
  socklen_t size = sizeof family;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 &&
         family == AF_UNIX;
}

}  // namespace hvdrun::runtime
