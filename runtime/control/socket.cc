#include "runtime/control/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <memory>

#include "base/error.h"
#include "base/format.h"
#include "base/unix_socket.h"

namespace hvdrun::runtime {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Error(sformat("cannot resolve {}: {}", host, ::gai_strerror(code)));
  }
  return {found, ::freeaddrinfo};
}

Fd open_socket(int family, int flags = 0) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!socket) throw_errno("cannot open a socket");
  return socket;
}

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

std::string local_name(const Fd& socket, bool port) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  char text[NI_MAXHOST] = {};
  if (::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      ::getnameinfo(reinterpret_cast<sockaddr*>(&address), size, port ? nullptr : text,
                    port ? 0 : sizeof text, port ? text : nullptr, port ? sizeof text : 0,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw_errno("cannot read a socket's address");
  }
  return text;
}

}  // namespace

Fd listen_tcp(const std::string& address, const std::vector<int>& ports) {
  const bool has_ipv6 = static_cast<bool>(Fd(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  const std::string host = !address.empty() ? address : has_ipv6 ? "::" : "0.0.0.0";
  int failure = 0;
  for (const int port : ports) {
    const Addresses where = resolve(host, port);
    Fd socket = open_socket(where->ai_family, SOCK_NONBLOCK);
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (where->ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (::bind(socket.get(), where->ai_addr, where->ai_addrlen) == 0 &&
        ::listen(socket.get(), INT32_MAX) == 0) {
      return socket;
    }
    failure = errno;
  }
  throw_errno(sformat("cannot listen on {}, port {}{}", host, ports.front(),
                      ports.size() > 1 ? sformat(" to {}", ports.back()) : ""),
              failure);
}

Fd connect_tcp(const std::string& host, int port, const Patience& patience) {
  const Addresses found = resolve(host, port);
  int failure = 0;
  for (const addrinfo* where = found.get(); where != nullptr; where = where->ai_next) {
    Fd socket(::socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    failure = socket && ::connect(socket.get(), where->ai_addr, where->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
      failure = ETIMEDOUT;
      socklen_t size = sizeof failure;
      if (patience.await(socket, POLLOUT))
        ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
    }
    if (failure == 0) return socket;
  }
  throw Error(errno_text(failure));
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

int local_port(const Fd& socket) { return std::stoi(local_name(socket, true)); }

std::string local_address(const Fd& socket) {
  constexpr std::string_view kMapped = "::ffff:";
  const std::string address = local_name(socket, false);
  const bool is_ipv4 = address.starts_with(kMapped) && address.find('.') != std::string::npos;
  return address.substr(is_ipv4 ? kMapped.size() : 0);
}

Fd listen_unix(const std::string& name) {
  Fd socket = open_socket(AF_UNIX);
  if (!at_abstract_name(::bind, socket, name)) throw_errno("cannot bind a local socket");
  if (::listen(socket.get(), INT32_MAX) != 0) throw_errno("cannot listen on a local socket");
  set_nonblocking(socket.get());
  return socket;
}

Fd connect_unix(const std::string& name) {
  Fd socket = open_socket(AF_UNIX);
  if (!at_abstract_name(::connect, socket, name)) throw_errno("its local socket does not answer");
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
