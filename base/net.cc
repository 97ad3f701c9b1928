#include "base/net.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <climits>
#include <list>
#include <mutex>

#include "base/format.h"
#include "base/thread.h"

namespace hvdrun::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Executor = asio::io_context::executor_type;
using namespace std::chrono_literals;

/// Asio's own open() and accept() leave a descriptor inheritable, and another thread may fork
/// before the flag could be set. So those two system calls are made here.
template <typename Socket>
error_code open(Socket& socket, const tcp& protocol) {
  Fd fd(::socket(protocol.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) return {errno, boost::system::system_category()};
  error_code error;
  if (socket.assign(protocol, fd.get(), error)) return error;
  fd.release();
  return socket.set_option(tcp::no_delay(true), error);
}

/// Blocks. Asio's async_resolve is unsuitable: it does one look-up at a time, and its loop cannot
/// be destroyed while a look-up hangs.
std::vector<Endpoint> resolve(const std::string& host, int port, int family, error_code& error) {
  asio::io_context context;
  asio::ip::basic_resolver<tcp, Executor> resolver(context);
  const auto found =
      family == AF_UNSPEC
          ? resolver.resolve(host, "0", error)
          : resolver.resolve(family == AF_INET ? tcp::v4() : tcp::v6(), host, "0", error);
  std::vector<Endpoint> endpoints;
  for (const auto& entry : found)
    endpoints.push_back({entry.endpoint().address().to_string(), port});
  return endpoints;
}

/// This process or machine has run out of something, and the network is not at fault.
bool is_shortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

std::string resolve_failure(const std::string& host, const std::string& cause) {
  return sformat("cannot resolve {}: {}", host, cause);
}

asio::ip::address address_to_bind(const std::string& host) {
  if (host.empty()) {
    if (Fd(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0))) return asio::ip::address_v6::any();
    return asio::ip::address_v4::any();
  }
  error_code error;
  const auto found = resolve(host, 0, AF_UNSPEC, error);
  if (found.empty()) throw Error(resolve_failure(host, error.message()));
  return asio::ip::make_address(found.front().text);
}

}  // namespace

std::string own_host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  ::gethostname(name, HOST_NAME_MAX);
  return name;
}

Endpoint local_endpoint(const Fd& socket) {
  tcp::endpoint endpoint;
  auto size = static_cast<socklen_t>(endpoint.capacity());
  if (::getsockname(socket.get(), endpoint.data(), &size) != 0) {
    throw_errno("cannot read a socket's address");
  }
  asio::ip::address address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  return {address.to_string(), endpoint.port()};
}

std::optional<Listener> try_listen(const std::string& host, int low, int high) {
  error_code error = asio::error::invalid_argument;
  {
    EventLoop loop;
    const asio::ip::address address = address_to_bind(host);
    for (int port = low; port <= high; ++port) {
      const tcp::endpoint endpoint(address, port);
      asio::basic_socket_acceptor<tcp, Executor> acceptor(loop.asio());
      if (const error_code failed = open(acceptor, endpoint.protocol())) {
        throw_errno("cannot open a socket", failed.value());
      }
      if (address.is_v6()) static_cast<void>(acceptor.set_option(asio::ip::v6_only(false), error));
      static_cast<void>(acceptor.set_option(asio::socket_base::reuse_address(port != 0), error));
      // The kernel trims the queue's depth to the most that it allows.
      if (acceptor.bind(endpoint, error) || acceptor.listen(INT_MAX, error)) continue;
      Listener listener{Fd(acceptor.release())};
      listener.port = local_endpoint(listener.socket).port;
      return listener;
    }
  }
  errno = error.value();
  return std::nullopt;
}

Listener listen(const std::string& host, int low, int high) {
  if (auto listener = try_listen(host, low, high)) return std::move(*listener);
  const int error = errno;
  const std::string ports = high == 0     ? "any port"
                            : low == high ? sformat("port {}", low)
                                          : sformat("any port from {} to {}", low, high);
  throw_errno(sformat("cannot listen on {}{}{}", ports, host.empty() ? "" : " of ", host), error);
}

Fd accept(int listener) { return Fd(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); }

Acceptor::Acceptor(EventLoop& loop, Listener listener, Callbacks callbacks)
    : listener_(std::move(listener)),
      callbacks_(std::move(callbacks)),
      watcher_(loop, listener_.socket.get()),
      pause_(loop) {
  resume();
}

void Acceptor::resume() {
  watcher_.on_readable([this] { accept_one(); });
}

void Acceptor::accept_one() {
  const Callbacks callbacks = callbacks_;  // A callback may destroy this object.
  if (Fd caller = accept(socket())) {
    set_nonblocking(caller.get());
    return callbacks.accepted(std::move(caller));
  }
  const int error = errno;
  if (!is_shortage(error)) return;
  // The listener stays readable, so watching it would spin.
  watcher_.on_readable(nullptr);
  pause_.after(kPause, [this] { resume(); });
  callbacks.exhausted(error);
}

struct Lookup::State {
  /// Any thread may call it.
  static void finish(const std::shared_ptr<State>& state, std::vector<Endpoint> endpoints) {
    const std::scoped_lock lock(state->mutex);
    if (!state->loop) return;
    state->loop->post([state, endpoints = std::move(endpoints)]() mutable {
      if (state->callback) std::exchange(state->callback, nullptr)(std::move(endpoints));
    });
  }

  std::mutex mutex;
  EventLoop* loop = nullptr;  // Guarded by the mutex. It is null once the look-up is abandoned.
  Callback callback;
  error_code error;
};

Lookup::Lookup(EventLoop& loop, const std::string& host, int port, int family, Callback callback)
    : state_(std::make_shared<State>()) {
  state_->loop = &loop;
  state_->callback = std::move(callback);
  error_code not_numeric;
  const auto address = asio::ip::make_address(host, not_numeric);
  if (!not_numeric && family == AF_UNSPEC) {
    State::finish(state_, {{address.to_string(), port}});
    return;
  }
  start_thread("hvdrun-lookup", [state = state_, host, port, family] {
    State::finish(state, resolve(host, port, family, state->error));
  }).detach();
}

Lookup::~Lookup() {
  state_->callback = nullptr;
  const std::scoped_lock lock(state_->mutex);
  state_->loop = nullptr;
}

std::string Lookup::error() const { return state_->error.message(); }

/// Replaces Asio's async_connect over a range, which would wait for each silent address to time
/// out, and would reopen the socket without close-on-exec.
struct Dial::State : std::enable_shared_from_this<State> {
  using Attempts = std::list<asio::basic_stream_socket<tcp, Executor>>;

  State(EventLoop& event_loop, std::vector<Endpoint> candidates, Callback done)
      : loop(event_loop),
        endpoints(std::move(candidates)),
        callback(std::move(done)),
        timer(loop) {}

  void try_next() {
    if (next == endpoints.size()) {
      if (attempts.empty()) finish({}, last_error);
      return;
    }
    const Endpoint& to = endpoints[next++];
    const auto attempt = attempts.emplace(attempts.end(), loop.asio());
    error_code error;
    const tcp::endpoint endpoint(asio::ip::make_address(to.text, error), to.port);
    if (!error) error = open(*attempt, endpoint.protocol());
    if (error) return on_result(attempt, error);
    attempt->async_connect(endpoint, [self = shared_from_this(), attempt](error_code result) {
      if (self->callback) self->on_result(attempt, result);
    });
    timer.after(250ms, [self = shared_from_this()] { self->try_next(); });
  }

  void on_result(Attempts::iterator attempt, error_code error) {
    if (!error) return finish(Fd(attempt->release()), 0);
    // ECONNREFUSED is more informative than a routing error for another of the host's addresses.
    if (last_error != ECONNREFUSED) last_error = error.value();
    attempts.erase(attempt);
    try_next();
  }

  void finish(Fd socket, int error) { cancel()(std::move(socket), error); }

  Callback cancel() {
    attempts.clear();
    timer.cancel();
    return std::exchange(callback, nullptr);
  }

  EventLoop& loop;
  std::vector<Endpoint> endpoints;
  Callback callback;
  Timer timer;
  Attempts attempts;
  size_t next = 0;
  int last_error = EDESTADDRREQ;
};

Dial::Dial(EventLoop& loop, std::vector<Endpoint> endpoints, Callback callback)
    : state_(std::make_shared<State>(loop, std::move(endpoints), std::move(callback))) {
  loop.post([state = state_] {
    if (state->callback) state->try_next();
  });
}

Dial::~Dial() { state_->cancel(); }

void run(EventLoop& loop, const InterruptCheck& check) {
  Timer timer(loop);
  const std::function<void()> check_later = [&] {
    timer.after(100ms, [&] {
      check();
      check_later();
    });
  };
  if (check) check_later();
  loop.run();
}

Fd connect(EventLoop& loop, const std::string& host, int port, Duration limit,
           const InterruptCheck& check) {
  Fd connected;
  Timer deadline(loop);
  std::optional<Dial> dial;
  const Lookup lookup(loop, host, port, AF_UNSPEC, [&](std::vector<Endpoint> endpoints) {
    if (endpoints.empty()) throw ConnectError(resolve_failure(host, lookup.error()));
    deadline.after(limit, [] { throw ConnectError(errno_text(ETIMEDOUT)); });
    dial.emplace(loop, std::move(endpoints), [&](Fd socket, int error) {
      if (is_shortage(error)) throw_errno("cannot open a socket", error);
      if (!socket) throw ConnectError(errno_text(error));
      connected = std::move(socket);
      loop.stop();
    });
  });
  run(loop, check);
  return connected;
}

}  // namespace hvdrun::net
