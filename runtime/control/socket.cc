#include "runtime/control/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/format.h"
#include "base/wire.h"

namespace hvdrun::runtime {
namespace {

constexpr int kPollMilliseconds = 100;
constexpr uint32_t kMaxFrameBytes = 64U << 20;
constexpr size_t kMaxGreetingBytes = 4096;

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

bool await(const Fd& socket, short events, const Patience& patience) {
  pollfd watched{.fd = socket.get(), .events = events};
  while (::poll(&watched, 1, kPollMilliseconds) <= 0) {
    if (!patience.lasts()) return false;
  }
  return true;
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

template <typename Call>
Fd with_unix_address(const std::string& name, const char* what, Call call) {
  Fd socket = open_socket(AF_UNIX);
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  while (call(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) {
    if (errno != EINTR) throw_errno(what);
  }
  return socket;
}

bool is_own_user(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

void read_exactly(const Fd& socket, char* data, size_t size, const Patience& patience) {
  while (size > 0) {
    if (!await(socket, POLLIN, patience)) throw Error("no answer");
    const ssize_t got = ::recv(socket.get(), data, size, 0);
    if (got == 0) throw Error("the connection was closed");
    if (got < 0 && errno != EAGAIN && errno != EINTR) throw Error(errno_text());
    data += std::max<ssize_t>(got, 0);
    size -= std::max<ssize_t>(got, 0);
  }
}

/// A one-byte message with room for one descriptor.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

struct Guest {
  Fd socket;
  std::string bytes;
};

/// Reads from a guest, and closes it unless it is admitted or has more to say.
bool hear(Guest& guest, const std::function<bool(Fd&, std::string_view)>& admit) {
  char buffer[kMaxGreetingBytes];
  const ssize_t got = ::recv(guest.socket.get(), buffer, sizeof buffer, MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  Fd socket = std::move(guest.socket);
  if (got <= 0) return false;
  guest.bytes.append(buffer, got);
  uint32_t length = 0;
  if (guest.bytes.size() >= sizeof length) std::memcpy(&length, guest.bytes.data(), sizeof length);
  if (length > kMaxGreetingBytes) return false;
  if (guest.bytes.size() < sizeof length + length) {
    guest.socket = std::move(socket);
    return false;
  }
  try {
    return admit(socket, std::string_view(guest.bytes).substr(sizeof length));
  } catch (const wire::Malformed&) {
    return false;
  }
}

}  // namespace

bool Patience::lasts() const {
  if (interrupted && interrupted()) throw Interrupted();
  return Clock::now() < deadline;
}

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
      if (await(socket, POLLOUT, patience))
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
  Fd socket = with_unix_address(name, "cannot bind a local socket", ::bind);
  if (::listen(socket.get(), INT32_MAX) != 0) throw_errno("cannot listen on a local socket");
  set_nonblocking(socket.get());
  return socket;
}

Fd connect_unix(const std::string& name) {
  Fd socket = with_unix_address(name, "its local socket does not answer", ::connect);
  if (!is_own_user(socket)) throw Error("its local socket belongs to another user");
  return socket;
}

bool is_unix(const Fd& socket) {
  int family = 0;
  socklen_t size = sizeof family;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 &&
         family == AF_UNIX;
}

void send_frame(const Fd& socket, std::string_view bytes) {
  const std::string frame = wire::encode(std::string(bytes));
  for (std::string_view left = frame; !left.empty();) {
    const ssize_t sent = ::send(socket.get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) throw Error(errno_text());
    if (sent < 0) await(socket, POLLOUT, {});
    left.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::string receive_frame(const Fd& socket, const Patience& patience) {
  uint32_t length = 0;
  read_exactly(socket, reinterpret_cast<char*>(&length), sizeof length, patience);
  if (length > kMaxFrameBytes) throw wire::Malformed();
  std::string bytes(length, '\0');
  read_exactly(socket, bytes.data(), length, patience);
  return bytes;
}

void send_descriptor(const Fd& socket, const Fd& descriptor) {
  Envelope envelope;
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = descriptor.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (::sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) != 1)
    throw_errno("cannot share memory");
}

Fd receive_descriptor(const Fd& socket, const Patience& patience) {
  if (!await(socket, POLLIN, patience)) throw Error("no answer");
  Envelope envelope;
  const bool got = ::recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC) == 1;
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) throw_errno("cannot share memory", EMFILE);
  const cmsghdr* const rights = got ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) throw Error("no shared memory arrived");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return Fd(fd);
}

bool accept_guests(const std::vector<int>& listeners, size_t count, const Patience& patience,
                   const std::function<bool(Fd& socket, std::string_view frame)>& admit) {
  constexpr size_t kMostStrangers = 256;
  std::vector<Guest> guests;
  while (count > 0) {
    if (!patience.lasts()) return false;
    std::vector<pollfd> watched;
    watched.reserve(guests.size() + listeners.size());
    for (const Guest& guest : guests)
      watched.push_back({.fd = guest.socket.get(), .events = POLLIN});
    for (const int listener : listeners) watched.push_back({.fd = listener, .events = POLLIN});
    if (::poll(watched.data(), watched.size(), kPollMilliseconds) <= 0) continue;
    for (size_t i = 0; i < guests.size() && count > 0; ++i) {
      if (watched[i].revents != 0 && hear(guests[i], admit)) --count;
    }
    std::erase_if(guests, [](const Guest& guest) { return !guest.socket; });
    for (size_t i = 0; i < listeners.size() && count > 0; ++i) {
      Fd socket(::accept4(listeners[i], nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket && (errno == EMFILE || errno == ENFILE))
        throw_errno("cannot accept another rank");
      if (socket && (!is_unix(socket) || is_own_user(socket)))
        guests.push_back({std::move(socket)});
    }
    if (guests.size() > count + kMostStrangers) guests.erase(guests.begin());
  }
  return true;
}

}  // namespace hvdrun::runtime
