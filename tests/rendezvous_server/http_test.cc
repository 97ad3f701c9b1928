#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "base/fd.h"
#include "base/format.h"
#include "base/net.h"
#include "rendezvous_server/client.h"
#include "rendezvous_server/http_front.h"
#include "rendezvous_server/peer_user.h"
#include "rendezvous_server/store.h"

namespace hvdrun::rendezvous {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

Fd connect_to(int port, Fd fd = Fd(socket(AF_INET, SOCK_STREAM, 0))) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return fd;
}

std::string read_to_end(const Fd& fd) {
  std::string text;
  char bytes[4096];
  for (ssize_t size = 0; (size = read(fd.get(), bytes, sizeof bytes)) > 0;)
    text.append(bytes, size);
  return text;
}

/// A front and a store on a thread of their own.
class Rendezvous : public testing::Test {
 protected:
  ~Rendezvous() override {
    loop.post([this] { loop.stop(); });
    thread.join();
  }

  void take(Request request) {
    ++requests;
    if (like_horovod && request.method == Method::kWait) request.method = Method::kGet;
    deliver(store.handle(0, std::move(request)));
  }

  void deliver(const Store::Answers& answers) {
    parked = store.parked();
    parked.notify_all();
    for (const auto& answer : answers) front.reply(answer.reply);
  }

  void wait_until_parked(size_t count) {
    for (size_t seen = parked; seen != count; seen = parked) parked.wait(seen);
  }

  std::string exchange(std::string_view request) {
    const Fd fd = connect_to(front.port());
    write_all(fd.get(), request);
    shutdown(fd.get(), SHUT_WR);
    return read_to_end(fd);
  }

  std::atomic<int> requests = 0;
  std::atomic<size_t> parked = 0;
  std::atomic<bool> like_horovod = false;
  EventLoop loop;
  Store store;
  HttpFront front{loop, [this](Request request) { take(std::move(request)); }};
  Client client{HttpFront::kAddress, front.port()};
  std::thread thread{[this] { loop.run(); }};
};

TEST_F(Rendezvous, ServesHorovodsRoutes) {
  EXPECT_THAT(exchange("GET /s/k HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404"));
  EXPECT_THAT(exchange("PUT /s/k HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nhi"),
              StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(exchange("GET /s/k HTTP/1.1\r\nContent-Length: 0\r\n\r\n"),
              AllOf(HasSubstr("\r\nContent-Length: 2\r\n"), testing::EndsWith("\r\n\r\nhi")));
  EXPECT_THAT(exchange("DELETE /s/k HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(exchange("GET /s/k HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404"));
}

TEST_F(Rendezvous, BadRequestsNeverReachTheStore) {
  EXPECT_THAT(exchange("GET /s HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(exchange("\x01\x02 rubbish\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(exchange("POST /s/k HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 405"));
  EXPECT_THAT(exchange("PUT /s/k HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
              StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(exchange("GET /s/" + std::string(2 * kMaxHeadBytes, 'k')),
              StartsWith("HTTP/1.1 400"));
  EXPECT_EQ(exchange("PUT /s/k HTTP/1.1\r\nContent-Length: 9\r\n\r\ncut"), "");
  EXPECT_EQ(requests, 0);
}

TEST_F(Rendezvous, TheLargestValueArrivesByteForByte) {
  std::string value(kMaxValueBytes, 0);
  for (size_t i = 0; i < value.size(); i += 7) value[i] = static_cast<char>(i);
  client.put("s", "a/b", value);
  EXPECT_TRUE(client.wait("s", "a/b", nullptr) == value);
  EXPECT_THAT([&] { client.put("s", "k", value + "x"); }, ThrowsMessage<Error>(HasSubstr("413")));
  EXPECT_THROW(client.put("s", "k\r\nX: y", ""), Error);
}

TEST_F(Rendezvous, AWaitIsOneRequestHoweverLongItTakes) {
  int asked = 0;
  const auto put_late = [&] {
    if (++asked == 3) client.put("s", "k", "late");
    return false;
  };
  EXPECT_EQ(client.wait("s", "k", put_late), "late");
  EXPECT_EQ(requests, 2);
}

TEST_F(Rendezvous, AnInterruptedWaitIsWithdrawn) {
  EXPECT_THAT([&] { client.wait("s", "k", [&] { return parked == 1; }); },
              ThrowsMessage<Error>(HasSubstr("interrupted")));
  wait_until_parked(0);
}

TEST_F(Rendezvous, AWaitEndsWithTheReasonOnceARankHasExited) {
  auto waiter = std::async([&] { return client.wait("s", "k", nullptr); });
  wait_until_parked(1);
  loop.post([&] { deliver(store.end_waits(2, "rank 2 on b exited")); });
  EXPECT_THAT([&] { waiter.get(); }, ThrowsMessage<Error>(testing::StrEq("rank 2 on b exited")));
  EXPECT_THAT([&] { client.wait("s", "later", nullptr); },
              testing::Throws<WriterGone>(testing::Property(&WriterGone::rank, 2)));
}

TEST_F(Rendezvous, TheClientPollsAServerThatCannotWait) {
  like_horovod = true;
  const auto put_late = [&] {
    if (requests == 3) client.put("s", "k", "late");
    return false;
  };
  EXPECT_EQ(client.wait("s", "k", put_late), "late");
}

TEST_F(Rendezvous, HundredsOfWaitsParkAtOnce) {
  std::vector<Fd> waiters;
  for (int i = 0; i < 300; ++i) {
    waiters.push_back(connect_to(front.port()));
    write_all(waiters.back().get(), sformat("GET /s/k HTTP/1.1\r\n{}: 1\r\n\r\n", kWaitHeader));
  }
  wait_until_parked(waiters.size());
  client.put("s", "k", "go");
  for (const Fd& waiter : waiters) EXPECT_THAT(read_to_end(waiter), testing::EndsWith("go"));
}

TEST_F(Rendezvous, AnotherUserIsRefused) {
  if (geteuid() != 0) GTEST_SKIP() << "acting as another user needs root";
  setfsuid(65534);
  Fd theirs(socket(AF_INET, SOCK_STREAM, 0));
  setfsuid(0);
  EXPECT_THAT(read_to_end(connect_to(front.port(), std::move(theirs))), StartsWith("HTTP/1.1 403"));
}

TEST(Client, APutEndsAtItsLimitIfTheServerIsSilent) {
  const net::Listener silent = net::listen(HttpFront::kAddress);
  const Client client(HttpFront::kAddress, silent.port);
  EXPECT_THAT([&] { client.put("s", "k", "v", std::chrono::milliseconds(50)); },
              ThrowsMessage<Error>(HasSubstr("no answer in 0.05 s")));
}

TEST(Client, SaysThatTheLauncherMayHaveEndedIfNothingListens) {
  const int closed_port = net::listen(HttpFront::kAddress).port;
  const Client client(HttpFront::kAddress, closed_port);
  EXPECT_THAT([&] { client.put("s", "k", "v"); },
              ThrowsMessage<Error>(HasSubstr("Connection refused\n  The launcher")));
}

TEST(HttpFront, ItsHandlerMayDestroyItWhileOtherCallsAreOpen) {
  EventLoop loop;
  std::optional<HttpFront> front;
  front.emplace(loop, [&](const Request& request) {
    if (request.method == Method::kGet) front.reset();
    loop.stop();
  });
  const Fd waiter = connect_to(front->port());
  write_all(waiter.get(), sformat("GET /s/k HTTP/1.1\r\n{}: 1\r\n\r\n", kWaitHeader));
  loop.run();
  const Fd getter = connect_to(front->port());
  write_all(getter.get(), "GET /s/k HTTP/1.1\r\n\r\n");
  loop.run();
  loop.post([&] { loop.stop(); });
  loop.run();  // Runs the handlers of the cancelled reads.
  EXPECT_EQ(read_to_end(waiter), "");
  EXPECT_EQ(read_to_end(getter), "");
}

// The kernel reports a closed socket as root's, which must not let anyone into root's job.
TEST(PeerUser, IsKnownOnlyWhileThePeerIsOpen) {
  const Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  listen(listener.get(), 1);
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  Fd theirs = connect_to(ntohs(address.sin_port));
  const Fd ours(accept(listener.get(), nullptr, nullptr));
  EXPECT_EQ(peer_user(ours.get()), geteuid());
  EXPECT_EQ(peer_user_from_proc(ours.get()), geteuid());
  theirs.reset();
  EXPECT_EQ(peer_user(ours.get()), std::nullopt);
  EXPECT_EQ(peer_user_from_proc(ours.get()), std::nullopt);
}

}  // namespace
}  // namespace hvdrun::rendezvous
