// Each piece of the input, between "====" marks, is sent on a connection of its own. The server
// must answer in HTTP or hang up, and must forget the waits of clients that have gone. The input is
// also the key of an elastic job's route.

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "contract/elastic.h"
#include "refusal.h"
#include "rendezvous_server/http_front.h"
#include "rendezvous_server/store.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::rendezvous;

namespace {

struct Server {
  EventLoop loop;
  Store store;
  HttpFront front{loop, [this](Request request) {
                    for (const auto& answer : store.handle(0, std::move(request))) {
                      front.reply(answer.reply);
                    }
                  }};
};

std::string exchange(Server& server, std::string_view request) {
  const Fd client(::socket(AF_INET, SOCK_STREAM, 0));
  // A reset leaves no TIME_WAIT, of which millions would use up the ports.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  const sockaddr_in address{AF_INET, htons(server.front.port()), {htonl(INADDR_LOOPBACK)}};
  HVDRUN_CHECK(
      ::connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  ::send(client.get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  ::shutdown(client.get(), SHUT_WR);

  std::string response;
  FdWatcher watcher(server.loop, client.get());
  watcher.on_readable([&] {
    char block[4096];
    const ssize_t got = ::recv(client.get(), block, sizeof block, MSG_DONTWAIT);
    if (got > 0) response.append(block, got);
    if (got == 0 || (got < 0 && errno != EAGAIN)) server.loop.stop();
  });
  server.loop.run();
  return response;
}

}  // namespace

void fuzz(std::string_view input) {
  std::string key;
  may_refuse<Error>([&] { key = contract::key_of(contract::parse_route(input)); });
  HVDRUN_CHECK(key.empty() || contract::key_of(contract::parse_route(key)) == key);

  static Server server;
  server.store = {};
  for (int count = 0; !input.empty() && count < 8; ++count) {
    const std::string_view request = input.substr(0, input.find("===="));
    input.remove_prefix(std::min(request.size() + 4, input.size()));
    const std::string response = exchange(server, request);
    HVDRUN_CHECK(response.empty() || response.starts_with("HTTP/1.1 "));
    HVDRUN_CHECK(server.store.parked() == 0);
  }
}
