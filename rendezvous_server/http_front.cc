#include "rendezvous_server/http_front.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "base/format.h"
#include "rendezvous_server/http_socket.h"
#include "rendezvous_server/peer_user.h"

namespace hvdrun::rendezvous {
namespace {

using namespace std::chrono_literals;

/// How long a client may take over a request's head, or stay silent in the middle of its body.
constexpr auto kSilence = 120s;

/// How many acceptor pauses a client waits for a free descriptor before it is turned away.
constexpr int kMostPauses = 2s / net::Acceptor::kPause;

Fd make_spare() { return Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)); }

/// Carries one request, and is closed after the reply. Its pending operations keep it alive, so
/// their handlers may touch the server only while its socket is open.
struct Connection {
  Connection(EventLoop& loop, uint64_t number, Fd accepted)
      : id(number), socket(adopt(loop, std::move(accepted))), silence(loop) {
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(kMaxValueBytes);
  }

  [[nodiscard]] bool is_unanswered() const { return socket.is_open() && !response; }

  void close() {
    silence.cancel();
    error_code ignored;
    static_cast<void>(socket.close(ignored));
  }

  uint64_t id;
  Socket socket;
  Timer silence;
  boost::beast::flat_buffer buffer = make_read_buffer();
  http::request_parser<http::string_body> parser;
  std::optional<http::response<http::string_body>> response;
  char discarded[256] = {};
};

using ConnectionPtr = std::shared_ptr<Connection>;

}  // namespace

class HttpFront::Server : public std::enable_shared_from_this<Server> {
 public:
  Server(EventLoop& loop, Handler handler)
      : loop_(loop),
        handler_(std::move(handler)),
        acceptor_(loop, net::listen(kAddress),
                  {.accepted = [this](Fd socket) { admit(std::move(socket)); },
                   .exhausted = [this](int error) { turn_away(error); }}) {}

  ~Server() {
    for (const auto& [id, connection] : connections_) connection->close();
  }

  [[nodiscard]] int port() const { return acceptor_.port(); }

  void reply(uint64_t id, unsigned status, std::string body, std::optional<int> gone_rank = {}) {
    const auto found = connections_.find(id);
    if (found == connections_.end() || !found->second->is_unanswered()) return;
    const ConnectionPtr& connection = found->second;
    connection->silence.cancel();
    auto& response = connection->response.emplace(http::int_to_status(status), 11, std::move(body));
    // Horovod's native client needs exactly the spelling "Content-Length", which is Beast's.
    response.content_length(response.body().size());
    response.keep_alive(false);
    if (gone_rank) response.set(kWriterHeader, std::to_string(*gone_rank));
    http::async_write(connection->socket, response, [this, connection](error_code, size_t) {
      if (connection->socket.is_open()) drop(*connection);
    });
  }

 private:
  const ConnectionPtr& add(Fd socket) {
    const uint64_t id = ++last_id_;
    return connections_.emplace(id, std::make_shared<Connection>(loop_, id, std::move(socket)))
        .first->second;
  }

  void drop(Connection& connection) {
    connection.close();
    connections_.erase(connection.id);
    if (spare_) return;
    spare_ = make_spare();
    acceptor_.resume();
  }

  /// When descriptors have run out, uses the spare descriptor to accept a waiting client and answer
  /// 503.
  void turn_away(int error) {
    if (error != EMFILE || !spare_ || ++pauses_ <= kMostPauses) return;
    spare_.reset();
    if (Fd socket = net::accept(acceptor_.socket())) {
      reply(add(std::move(socket))->id, 503, "the agent cannot take a call: " + errno_text(error));
    } else {
      spare_ = make_spare();
    }
  }

  void admit(Fd socket) {
    pauses_ = 0;
    errno = 0;
    const bool is_own_user = peer_user(socket.get()) == geteuid();
    const int error = errno;
    const ConnectionPtr& connection = add(std::move(socket));
    if (is_own_user) {
      read(connection);
    } else if (error == EMFILE) {
      reply(connection->id, 503, "the agent cannot check its caller: " + errno_text(error));
    } else {
      reply(connection->id, 403, "this rendezvous belongs to another user");
    }
  }

  void read(const ConnectionPtr& connection) {
    connection->silence.after(
        kSilence, [this, id = connection->id] { reply(id, 408, "the request stalled"); });
    http::async_read_some(connection->socket, connection->buffer, connection->parser,
                          [this, connection](error_code error, size_t) {
                            if (connection->is_unanswered()) on_read(connection, error);
                          });
  }

  void on_read(const ConnectionPtr& connection, error_code error) {
    if (!error) {
      connection->parser.is_done() ? route(connection) : read(connection);
    } else if (error == http::error::end_of_stream || error == http::error::partial_message ||
               error.category() == boost::system::system_category()) {
      drop(*connection);
    } else if (error == http::error::body_limit) {
      reply(connection->id, 413, sformat("a value may have at most {} bytes", kMaxValueBytes));
    } else if (error == http::error::buffer_overflow) {
      reply(connection->id, 400, "a chunk's extensions or the trailer are too long");
    } else {
      reply(connection->id, 400, error.message());
    }
  }

  void route(const ConnectionPtr& connection) {
    connection->silence.cancel();
    connection->buffer = {};  // Thousands of waits may be parked at once.
    auto& message = connection->parser.get();
    Request request{.id = connection->id};
    if (message.method() == http::verb::put) {
      request.method = Method::kPut;
      request.value = std::move(message.body());
    } else if (message.method() == http::verb::get) {
      request.method = message.count(kWaitHeader) > 0 ? Method::kWait : Method::kGet;
      request.value = std::string(message[kWriterHeader]);
    } else if (message.method() == http::verb::delete_) {
      request.method = Method::kDelete;
    } else {
      return reply(request.id, 405, "use GET, PUT or DELETE");
    }

    const std::string target(message.target());
    const size_t slash = target.find('/', 1);
    if (!target.starts_with('/') || slash == std::string::npos) {
      return reply(request.id, 400, "the path must be /<scope>/<key>");
    }
    request.scope = target.substr(1, slash - 1);
    request.key = target.substr(slash + 1);
    // Only a wait can be withdrawn. Other clients may half-close and still expect a reply.
    if (request.method == Method::kWait) withdraw_on_hang_up(connection);
    hand_over(std::move(request));
  }

  void withdraw_on_hang_up(const ConnectionPtr& connection) {
    connection->socket.async_read_some(
        boost::asio::buffer(connection->discarded), [this, connection](error_code error, size_t) {
          if (!connection->is_unanswered()) return;
          if (!error) return withdraw_on_hang_up(connection);
          drop(*connection);
          hand_over({.id = connection->id, .method = Method::kCancel});
        });
  }

  void hand_over(Request request) {
    const auto outlive_handler = shared_from_this();
    handler_(std::move(request));
  }

  EventLoop& loop_;
  Handler handler_;
  net::Acceptor acceptor_;
  int pauses_ = 0;
  Fd spare_ = make_spare();
  std::map<uint64_t, ConnectionPtr> connections_;
  uint64_t last_id_ = 0;
};

HttpFront::HttpFront(EventLoop& loop, Handler handler)
    : server_(std::make_shared<Server>(loop, std::move(handler))) {}

HttpFront::~HttpFront() = default;

int HttpFront::port() const { return server_->port(); }

void HttpFront::reply(const Reply& reply) {
  server_->reply(reply.id, static_cast<unsigned>(reply.status), reply.body, reply.gone_rank);
}

}  // namespace hvdrun::rendezvous
