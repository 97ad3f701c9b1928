#include "rendezvous_server/http_front.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <map>

#include "base/fd.h"
#include "base/format.h"
#include "rendezvous_server/http_text.h"
#include "rendezvous_server/peer_user.h"

namespace hvdrun::rendezvous {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;

/// How long a client may stay silent in the middle of a request.
constexpr auto kSilence = 120s;

/// For how long callers are left waiting for a descriptor to become free.
constexpr auto kPause = 50ms;
constexpr int kMostPauses = 40;

Fd make_spare() { return Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)); }

Fd listen_on_loopback() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listener) throw_errno("cannot open a socket for the rendezvous");
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  // Each waiting Horovod worker connects 100 times a second. The kernel trims the queue's depth.
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), 65535) != 0) {
    throw_errno("cannot listen on 127.0.0.1 for the rendezvous");
  }
  return listener;
}

}  // namespace

/// Each connection carries one request, and is closed after the reply.
class HttpFront::Server : public std::enable_shared_from_this<Server> {
 public:
  Server(EventLoop& loop, Handler handler)
      : loop_(loop),
        handler_(std::move(handler)),
        listener_(listen_on_loopback()),
        accepting_(loop, listener_.get()),
        pause_(loop) {
    accepting_.on_readable([this] { accept(); });
  }

  [[nodiscard]] int port() const {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
  }

  void reply(uint64_t id, int status, std::string_view body) {
    const auto found = connections_.find(id);
    if (found == connections_.end() || !found->second.unsent.empty()) return;
    Connection& connection = found->second;
    connection.watcher.on_readable(nullptr);
    connection.silence.cancel();
    connection.unsent = response_text(status, body);
    write(id, connection);
  }

 private:
  struct Connection {
    Connection(EventLoop& loop, Fd accepted)
        : fd(std::move(accepted)), watcher(loop, fd.get()), silence(loop) {
      parser.header_limit(kMaxHeadBytes);
      parser.body_limit(kMaxValueBytes);
    }

    Fd fd;
    FdWatcher watcher;
    Timer silence;
    http::request_parser<http::string_body> parser;
    std::string unparsed;
    std::string unsent;
    size_t sent = 0;
  };

  Fd next_caller() {
    return Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }

  /// Lends the spare descriptor to a caller that would otherwise wait without knowing why.
  void turn_away() {
    const std::string refusal = response_text(503, "the agent cannot take a call: " + errno_text());
    spare_.reset();
    if (const Fd fd = next_caller()) send(fd.get(), refusal.data(), refusal.size(), MSG_NOSIGNAL);
    spare_ = make_spare();
  }

  void accept() {
    Fd fd = next_caller();
    if (!fd) {
      if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
      if (errno == EMFILE && spare_ && ++pauses_ > kMostPauses) return turn_away();
      // Out of descriptors or memory: the listener stays readable, so do not spin on it.
      accepting_.on_readable(nullptr);
      pause_.after(kPause, [this] { accepting_.on_readable([this] { accept(); }); });
      return;
    }
    pauses_ = 0;
    errno = 0;
    if (peer_user(fd.get()) != geteuid()) {
      const std::string refusal =
          errno == EMFILE ? response_text(503, "the agent cannot check its caller: " + errno_text())
                          : response_text(403, "this rendezvous belongs to another user");
      send(fd.get(), refusal.data(), refusal.size(), MSG_NOSIGNAL);
      return;
    }
    const uint64_t id = ++last_id_;
    Connection& connection = connections_.try_emplace(id, loop_, std::move(fd)).first->second;
    connection.watcher.on_readable([this, id, &connection] { read(id, connection); });
    expect_more(id, connection);
  }

  void expect_more(uint64_t id, Connection& connection) {
    connection.silence.after(kSilence, [this, id] { reply(id, 408, "the request stalled"); });
  }

  void read(uint64_t id, Connection& connection) {
    char bytes[65536];
    const ssize_t size = recv(connection.fd.get(), bytes, sizeof bytes, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    const bool parked = connection.parser.is_done();
    if (size <= 0) {
      connections_.erase(id);
      if (parked) hand_over({.id = id, .method = Method::kCancel});
      return;
    }
    if (parked) return;

    connection.unparsed.append(bytes, size);
    const auto error = feed(connection.parser, connection.unparsed);
    if (error == http::error::body_limit) {
      reply(id, 413, sformat("a value may have at most {} bytes", kMaxValueBytes));
    } else if (error) {
      reply(id, 400, error.message());
    } else if (connection.parser.is_done()) {
      route(id, connection);
    } else if (connection.unparsed.size() > kMaxHeadBytes) {
      // Beast sets no limit on these.
      reply(id, 400, "a chunk's extensions or the trailer are too long");
    } else {
      expect_more(id, connection);
    }
  }

  void route(uint64_t id, Connection& connection) {
    connection.silence.cancel();
    auto& message = connection.parser.get();
    Request request{.id = id};
    if (message.method() == http::verb::put) {
      request.method = Method::kPut;
      request.value = std::move(message.body());
    } else if (message.method() == http::verb::get) {
      request.method = message.count(kWaitHeader) > 0 ? Method::kWait : Method::kGet;
      request.value = std::string(message[kWriterHeader]);
    } else if (message.method() == http::verb::delete_) {
      request.method = Method::kDelete;
    } else {
      return reply(id, 405, "use GET, PUT or DELETE");
    }

    const std::string target(message.target());
    const size_t slash = target.find('/', 1);
    if (!target.starts_with('/') || slash == std::string::npos) {
      return reply(id, 400, "the path must be /<scope>/<key>");
    }
    request.scope = target.substr(1, slash - 1);
    request.key = target.substr(slash + 1);
    // Only a wait can be withdrawn. Other clients may close their sending side and still listen.
    if (request.method != Method::kWait) connection.watcher.on_readable(nullptr);
    hand_over(std::move(request));
  }

  void hand_over(Request request) {
    const auto outlive_handler = shared_from_this();
    handler_(std::move(request));
  }

  void write(uint64_t id, Connection& connection) {
    const std::string_view rest = std::string_view(connection.unsent).substr(connection.sent);
    const ssize_t size = send(connection.fd.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (size > 0) connection.sent += size;
    const bool failed = size < 0 && errno != EAGAIN && errno != EINTR;
    if (failed || connection.sent == connection.unsent.size()) {
      connections_.erase(id);
    } else {
      connection.watcher.on_writable([this, id, &connection] { write(id, connection); });
    }
  }

  EventLoop& loop_;
  Handler handler_;
  Fd listener_;
  FdWatcher accepting_;
  Timer pause_;
  int pauses_ = 0;
  Fd spare_ = make_spare();
  std::map<uint64_t, Connection> connections_;
  uint64_t last_id_ = 0;
};

HttpFront::HttpFront(EventLoop& loop, Handler handler)
    : server_(std::make_shared<Server>(loop, std::move(handler))) {}

HttpFront::~HttpFront() = default;

int HttpFront::port() const { return server_->port(); }

void HttpFront::reply(const Reply& reply) {
  server_->reply(reply.id, static_cast<int>(reply.status), reply.body);
}

}  // namespace hvdrun::rendezvous
