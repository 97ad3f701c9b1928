#include "launcher/protocol/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/thread.h"

namespace hvdrun::transport {
namespace {

Failure connect_failure(int error, int port) {
  const std::string where = sformat(" on port {}", port);
  if (error == ECONNREFUSED) return make_failure(Cause::kRefused, where);
  if (error == ETIMEDOUT) return make_failure(Cause::kTimeout, where);
  if (error == ECONNRESET) return make_failure(Cause::kDropped);
  if (error == EHOSTUNREACH || error == ENETUNREACH) return make_failure(Cause::kUnreachable);
  return make_failure(Cause::kOther, where + ": " + errno_text(error));
}

}  // namespace

std::vector<Endpoint> resolve(const std::string& host, int port, int family) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list) != 0) return {};
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = list; entry; entry = entry->ai_next) {
    char text[NI_MAXHOST] = {};
    ::getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
    Endpoint& endpoint =
        endpoints.emplace_back(Endpoint{.length = entry->ai_addrlen, .text = text});
    std::memcpy(&endpoint.address, entry->ai_addr, entry->ai_addrlen);
  }
  ::freeaddrinfo(list);
  return endpoints;
}

std::pair<Fd, int> listen_on_port(int low, int high) {
  for (int port = low; port <= high; ++port) {
    union {
      sockaddr any;
      sockaddr_in v4;
      sockaddr_in6 v6;
    } name{.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    Fd socket(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket) {
      socket.reset(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      name.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    }
    const int on = 1;
    const int off = 0;
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    socklen_t length = sizeof name;
    if (::bind(socket.get(), &name.any, length) == 0 && ::listen(socket.get(), SOMAXCONN) == 0 &&
        ::getsockname(socket.get(), &name.any, &length) == 0) {
      return {std::move(socket), ntohs(name.v4.sin_port)};  // Both families keep it in one place.
    }
  }
  throw_errno(low == high ? sformat("cannot listen on port {}", low)
                          : sformat("cannot listen on any port from {} to {}", low, high));
}

Lookup::Lookup(EventLoop& loop, const std::string& host, int port, int family, Callback callback) {
  struct Result {
    std::vector<Endpoint> endpoints;
    std::atomic<bool> ready = false;
  };
  const auto result = std::make_shared<Result>();
  Pipe pipe = make_pipe();
  done_ = std::move(pipe.read);
  start_thread("hvdrun-lookup", [=, closed_when_done = std::move(pipe.write)] {
    result->endpoints = resolve(host, port, family);
    result->ready = true;
  }).detach();
  watcher_ = std::make_unique<FdWatcher>(loop, done_.get());
  watcher_->on_readable([this, result, callback = std::move(callback)] {
    if (!result->ready) return;
    watcher_.reset();
    callback(std::move(result->endpoints));
  });
}

TcpDial::TcpDial(EventLoop& loop, std::vector<Endpoint> endpoints, int port, Callback callback)
    : loop_(loop),
      endpoints_(std::move(endpoints)),
      port_(port),
      callback_(std::move(callback)),
      timer_(loop) {
  timer_.after({}, [this] { try_next(); });
}

void TcpDial::try_next() {
  while (next_ < endpoints_.size()) {
    const Endpoint& to = endpoints_[next_++];
    Fd socket(::socket(to.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const auto* address = reinterpret_cast<const sockaddr*>(&to.address);
    if (!socket || (::connect(socket.get(), address, to.length) != 0 && errno != EINPROGRESS)) {
      note_error(errno);
      continue;
    }
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    auto watcher = std::make_unique<FdWatcher>(loop_, socket.get());
    const auto attempt = attempts_.insert(attempts_.end(), {std::move(socket), std::move(watcher)});
    attempt->watcher->on_writable([this, attempt] { check(attempt); });
    return timer_.after(std::chrono::milliseconds(250), [this] { try_next(); });
  }
  if (!attempts_.empty()) return;
  timer_.cancel();
  std::exchange(callback_, nullptr)({}, connect_failure(error_, port_));
}

void TcpDial::check(std::list<Attempt>::iterator attempt) {
  pollfd state{.fd = attempt->socket.get(), .events = POLLOUT};
  if (::poll(&state, 1, 0) <= 0) return;
  int error = 0;
  socklen_t length = sizeof error;
  ::getsockopt(state.fd, SOL_SOCKET, SO_ERROR, &error, &length);
  if (error != 0) {
    note_error(error);
    attempts_.erase(attempt);
    return try_next();
  }
  Fd socket = std::move(attempt->socket);
  attempts_.clear();
  timer_.cancel();
  std::exchange(callback_, nullptr)(std::move(socket), std::nullopt);
}

// A refusal says more than the missing route to another of the host's addresses.
void TcpDial::note_error(int error) {
  if (error_ != ECONNREFUSED) error_ = error;
}

}  // namespace hvdrun::transport
