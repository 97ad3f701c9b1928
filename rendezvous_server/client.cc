#include "rendezvous_server/client.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <memory>

#include "base/error.h"
#include "base/fd.h"
#include "rendezvous_server/http_text.h"
#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {
namespace {

namespace http = boost::beast::http;
using Interrupted = std::function<bool()>;

constexpr int kPatienceMs = 100;

struct Response {
  unsigned status = 0;
  std::string body;
};

std::string path_of(std::string_view scope, std::string_view key) {
  std::string path = sformat("/{}/{}", scope, key);
  const auto breaks_the_line = [](unsigned char c) { return c <= ' ' || c == 0x7f; };
  if (scope.find('/') != std::string_view::npos ||
      std::any_of(path.begin(), path.end(), breaks_the_line)) {
    throw Error(sformat("'{}' is not a valid rendezvous path", path));
  }
  return path;
}

/// One request on one connection.
class Exchange {
 public:
  Exchange(const std::string& address, int port, const Interrupted& interrupted)
      : address_(address), port_(port), interrupted_(interrupted) {}

  Response run(std::string_view verb, const std::string& path, std::string_view extra_header,
               std::string_view body) {
    connect();
    send(sformat("{} {} HTTP/1.1\r\nHost: rendezvous\r\nContent-Length: {}\r\n{}\r\n{}", verb, path,
                 body.size(), extra_header, body));
    return receive();
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(sformat("the rendezvous at {}:{} failed: {}", address_, port_, cause));
  }

  void check_interrupt() const {
    if (interrupted_ && interrupted_()) throw Error("interrupted while waiting for other ranks");
  }

 private:
  void await(short event) const {
    pollfd watched{.fd = fd_.get(), .events = event};
    while (poll(&watched, 1, interrupted_ ? kPatienceMs : -1) <= 0) check_interrupt();
  }

  void connect() {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int code =
            getaddrinfo(address_.c_str(), std::to_string(port_).c_str(), &hints, &found)) {
      fail(gai_strerror(code));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    int error = 0;
    for (const addrinfo* next = found; next != nullptr; next = next->ai_next) {
      error = try_connect(*next);
      if (error == 0) return;
    }
    fail(errno_text(error) + "\n  The launcher that started this process may have ended.");
  }

  int try_connect(const addrinfo& target) {
    fd_.reset(socket(target.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!fd_) return errno;
    if (::connect(fd_.get(), target.ai_addr, target.ai_addrlen) == 0) return 0;
    if (errno != EINPROGRESS) return errno;
    await(POLLOUT);
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }

  void send(std::string_view bytes) const {
    while (!bytes.empty()) {
      await(POLLOUT);
      const ssize_t size = ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (size >= 0) {
        bytes.remove_prefix(size);
      } else if (errno != EAGAIN && errno != EINTR) {
        return;  // The server may have said why it hung up.
      }
    }
  }

  [[nodiscard]] Response receive() const {
    http::response_parser<http::string_body> parser;
    parser.body_limit(kMaxValueBytes);
    std::string unparsed;
    char bytes[16384];
    while (!parser.is_done()) {
      await(POLLIN);
      const ssize_t size = recv(fd_.get(), bytes, sizeof bytes, 0);
      boost::system::error_code error;
      if (size > 0) {
        error = feed(parser, unparsed.append(bytes, size));
      } else if (size < 0) {
        if (errno != EAGAIN && errno != EINTR) fail(errno_text());
      } else if (parser.is_header_done()) {
        parser.put_eof(error);
      } else {
        fail("it closed the connection\n  The launcher that started this process may have ended.");
      }
      if (error) fail(error.message());
    }
    return {parser.get().result_int(), std::move(parser.get().body())};
  }

  const std::string& address_;
  int port_;
  const Interrupted& interrupted_;
  Fd fd_;
};

}  // namespace

Client::Client(std::string address, int port) : address_(std::move(address)), port_(port) {}

void Client::put(std::string_view scope, std::string_view key, std::string_view value) const {
  const Interrupted never;
  Exchange exchange(address_, port_, never);
  const Response response = exchange.run("PUT", path_of(scope, key), "", value);
  if (response.status != 200)
    exchange.fail(sformat("status {} {}", response.status, response.body));
}

std::string Client::wait(std::string_view scope, std::string_view key,
                         const Interrupted& interrupted, std::string_view writer) const {
  const std::string path = path_of(scope, key);
  const std::string header = sformat("{}: 1\r\n{}: {}\r\n", kWaitHeader, kWriterHeader, writer);
  Exchange exchange(address_, port_, interrupted);
  for (int pause_ms = 1;; pause_ms = std::min(2 * pause_ms, kPatienceMs)) {
    Response response = exchange.run("GET", path, header, "");
    if (response.status == 200) return std::move(response.body);
    if (response.status == 410) throw Error(response.body);
    if (response.status != 404) {
      exchange.fail(sformat("status {} {}", response.status, response.body));
    }
    exchange.check_interrupt();
    poll(nullptr, 0, pause_ms);
  }
}

}  // namespace hvdrun::rendezvous
