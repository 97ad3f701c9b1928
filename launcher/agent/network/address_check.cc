#include "launcher/agent/network/address_check.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

namespace hvdrun::agent {

Fd start_call(const std::string& address, uint16_t port) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const bool is_v4 = ::inet_pton(AF_INET, address.c_str(), &v4.sin_addr) == 1;
  if (!is_v4 && ::inet_pton(AF_INET6, address.c_str(), &v6.sin6_addr) != 1) {
    errno = EINVAL;
    return {};
  }
  Fd socket(::socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return {};
  // Hanging up with a reset leaves no TIME_WAIT on a port that a rank may want next.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  const auto* peer = is_v4 ? reinterpret_cast<sockaddr*>(&v4) : reinterpret_cast<sockaddr*>(&v6);
  if (::connect(socket.get(), peer, is_v4 ? sizeof v4 : sizeof v6) != 0 && errno != EINPROGRESS) {
    const int code = errno;
    socket.reset();
    errno = code;
  }
  return socket;
}

AddressCheck::AddressCheck(EventLoop& loop, std::optional<protocol::PortRange> ports,
                           std::string token, Send send)
    : loop_(loop),
      token_(std::move(token)),
      send_(std::move(send)),
      listener_(listen_anywhere(ports)),
      callers_(loop, listener_.socket.get()) {
  callers_.on_readable([this] { greet(); });
  send_(protocol::Listening{listener_.port});
}

void AddressCheck::greet() {
  const Fd caller(::accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!caller && errno == EMFILE) {
    callers_.on_readable(nullptr);
    throw_errno("cannot answer the other hosts");
  }
  if (caller) ::send(caller.get(), token_.data(), token_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void AddressCheck::dial(const protocol::Dial& request) {
  calls_.remove_if([](const Call& each) { return !each.socket; });
  Call& call = calls_.emplace_back(Call{.request = request});
  call.socket = start_call(request.address, request.port);
  if (!call.socket) return hang_up(call, errno_text());
  call.watcher = std::make_unique<FdWatcher>(loop_, call.socket.get());
  call.watcher->on_readable([this, &call] { hear(call); });
}

void AddressCheck::hear(Call& call) {
  char buffer[256];
  const ssize_t count = ::read(call.socket.get(), buffer, sizeof buffer);
  if (count < 0) {
    if (errno != EAGAIN && errno != EINTR) hang_up(call, errno_text());
    return;
  }
  call.greeting.append(buffer, count);
  if (call.greeting == call.request.token) return hang_up(call, "");
  if (count == 0 || !call.request.token.starts_with(call.greeting)) {
    hang_up(call, "Another machine answered");
  }
}

void AddressCheck::hang_up(Call& call, const std::string& error) {
  call.watcher.reset();
  call.socket.reset();
  send_(protocol::Dialed{call.request.host, call.request.candidate, error});
}

}  // namespace hvdrun::agent
