#include "rendezvous_server/client.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "base/format.h"
#include "rendezvous_server/http_socket.h"
#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {
namespace {

using namespace std::chrono_literals;
using HttpRequest = http::request<http::string_body>;
using HttpResponse = http::response<http::string_body>;

constexpr char kMayHaveEnded[] = "\n  The launcher that started this process may have ended.";

HttpRequest make_request(http::verb verb, std::string_view scope, std::string_view key,
                         std::string_view body = {}) {
  const std::string path = sformat("/{}/{}", scope, key);
  const auto breaks_the_line = [](unsigned char c) { return c <= ' ' || c == 0x7f; };
  if (scope.find('/') != std::string_view::npos ||
      std::any_of(path.begin(), path.end(), breaks_the_line)) {
    throw Error(sformat("'{}' is not a valid rendezvous path", path));
  }
  HttpRequest request(verb, path, 11, body);
  request.set(http::field::host, "rendezvous");
  request.content_length(body.size());
  return request;
}

std::optional<int> gone_rank(const HttpResponse& response) {
  if (response.result() != http::status::gone) return std::nullopt;
  const auto text = response[kWriterHeader];
  int rank = 0;
  const bool is_number = std::from_chars(text.begin(), text.end(), rank).ec == std::errc();
  return is_number ? std::optional(rank) : std::nullopt;
}

net::InterruptCheck check_of(const std::function<bool()>& interrupted) {
  if (!interrupted) return {};
  return [&interrupted] {
    if (interrupted()) throw Error("interrupted while waiting for other ranks");
  };
}

struct Server {
  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(sformat("the rendezvous at {}:{} failed: {}", address, port, cause));
  }

  [[noreturn]] void fail(const HttpResponse& response) const {
    fail(sformat("status {} {}", response.result_int(), response.body()));
  }

  /// Sends one request on a connection of its own.
  [[nodiscard]] HttpResponse exchange(const HttpRequest& request, std::optional<Duration> limit,
                                      const net::InterruptCheck& check) const try {
    EventLoop loop;
    Timer deadline(loop);
    if (limit) {
      deadline.after(*limit, [&] { fail(sformat("no answer in {:g} s", to_seconds(*limit))); });
    }
    Socket socket = adopt(loop, net::connect(loop, address, port, Duration::max(), check));
    auto buffer = make_read_buffer();
    http::response_parser<http::string_body> parser;
    parser.body_limit(kMaxValueBytes);
    // Read even if the write fails, since the server may have said why it hung up.
    http::async_write(socket, request, [&](error_code /*error*/, size_t /*bytes*/) {
      http::async_read(socket, buffer, parser, [&](error_code error, size_t /*bytes*/) {
        if (error == http::error::end_of_stream || error == http::error::partial_message) {
          fail(std::string("it closed the connection") + kMayHaveEnded);
        }
        if (error) fail(error.message());
        loop.stop();
      });
    });
    net::run(loop, check);
    return parser.release();
  } catch (const net::ConnectError& error) {
    fail(std::string(error.what()) + kMayHaveEnded);
  }

  const std::string& address;
  int port;
};

}  // namespace

Client::Client(std::string address, int port) : address_(std::move(address)), port_(port) {}

void Client::put(std::string_view scope, std::string_view key, std::string_view value,
                 std::optional<Duration> limit, const std::function<bool()>& interrupted) const {
  const Server server{address_, port_};
  const auto response = server.exchange(make_request(http::verb::put, scope, key, value), limit,
                                        check_of(interrupted));
  if (response.result() != http::status::ok) server.fail(response);
}

std::optional<std::string> Client::get(std::string_view scope, std::string_view key,
                                       std::optional<Duration> limit,
                                       const std::function<bool()>& interrupted) const {
  const Server server{address_, port_};
  auto response =
      server.exchange(make_request(http::verb::get, scope, key), limit, check_of(interrupted));
  if (response.result() == http::status::not_found) return std::nullopt;
  if (response.result() != http::status::ok) server.fail(response);
  return std::move(response.body());
}

void Client::remove(std::string_view scope, std::string_view key, Duration limit) const {
  const Server server{address_, port_};
  const auto response = server.exchange(make_request(http::verb::delete_, scope, key), limit, {});
  if (response.result() != http::status::ok) server.fail(response);
}

std::string Client::wait(std::string_view scope, std::string_view key,
                         const std::function<bool()>& interrupted, std::string_view writer) const {
  const Server server{address_, port_};
  HttpRequest request = make_request(http::verb::get, scope, key);
  request.set(kWaitHeader, "1");
  request.set(kWriterHeader, std::string(writer));
  const net::InterruptCheck check = check_of(interrupted);
  for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 100ms)) {
    HttpResponse response = server.exchange(request, {}, check);
    if (response.result() == http::status::ok) return std::move(response.body());
    if (const auto rank = gone_rank(response)) throw WriterGone(*rank, response.body());
    if (response.result() != http::status::not_found) server.fail(response);
    if (check) check();
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace hvdrun::rendezvous
