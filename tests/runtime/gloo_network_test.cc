#include "runtime/network/gloo/gloo_network.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <set>
#include <vector>

#include "runtime/control/socket.h"
#include "runtime/network/mailbox.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

PeerOptions options_of(int rank) {
  return {.rank = rank, .address = "127.0.0.1", .secret = "s", .timeout = std::chrono::seconds(60)};
}

/// Ranks 0 and 1, connected over the loopback interface.
struct TwoRanks {
  TwoRanks() {
    const std::byte sent{7};
    std::byte received{};
    auto receiving = std::async(std::launch::async, [&] {
      second->start({}, std::vector{Receive{0, &received, 1}});
      second->finish();
    });
    first->start(std::vector{Send{1, &sent, 1}}, {});
    first->finish();
    receiving.get();
    EXPECT_EQ(received, sent);
  }

  Mailbox first_mail{[this](Mail mail) { second_mail.deliver({0, std::move(mail.bytes)}); }};
  Mailbox second_mail{[this](Mail mail) { first_mail.deliver({1, std::move(mail.bytes)}); }};
  std::unique_ptr<Network> first = make_gloo_network(2, options_of(0), first_mail);
  std::unique_ptr<Network> second = make_gloo_network(2, options_of(1), second_mail);
};

std::set<int> ip_connections() {
  std::set<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    ::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
    if (peer.ss_family == AF_INET) found.insert(fd);
  }
  return found;
}

TEST(GlooNetwork, AProgramThatARankStartsInheritsNoConnection) {
  const std::set<int> unrelated = ip_connections();
  const TwoRanks ranks;
  std::vector<int> flags;
  for (const int fd : ip_connections()) {
    if (!unrelated.contains(fd)) flags.push_back(::fcntl(fd, F_GETFD));
  }
  EXPECT_EQ(flags, std::vector(4, FD_CLOEXEC));
}

TEST(GlooNetwork, NeitherEndDelaysSmallWrites) {
  const std::set<int> unrelated = ip_connections();
  const TwoRanks ranks;
  std::vector<int> options;
  for (const int fd : ip_connections()) {
    socklen_t size = sizeof(int);
    if (!unrelated.contains(fd))
      ::getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &options.emplace_back(), &size);
  }
  EXPECT_EQ(options, std::vector(4, 1));
}

/// The kind and the peer of the failure that a transfer throws.
std::optional<std::pair<PeerFailure::Kind, int>> failure_of(Network& network,
                                                            const std::vector<Send>& sends) try {
  network.start(sends, {});
  network.finish();
  return std::nullopt;
} catch (const PeerFailure& failure) {
  return std::pair(failure.kind(), failure.peer());
}

TEST(GlooNetwork, AnAbortEndsTheWaitForAPeerAndFreesThePort) {
  Mailbox second_mail([](const Mail&) {});
  std::unique_ptr<Network> first;
  Mailbox first_mail([&](Mail mail) {
    second_mail.deliver({0, std::move(mail.bytes)});
    first->abort();
  });
  first = make_gloo_network(2, options_of(0), first_mail);
  const std::byte data{};
  EXPECT_THROW(first->start(std::vector{Send{1, &data, 1}}, {}), Error);
  EXPECT_EQ(failure_of(*make_gloo_network(2, options_of(1), second_mail), {{0, &data, 1}}),
            std::pair(PeerFailure::Kind::kUnreachable, 0));
}

TEST(GlooNetwork, ARankWithoutAFreePortSaysSo) {
  const Fd taken = listen_tcp("127.0.0.1", {0});
  PeerOptions options = options_of(0);
  options.ports = {local_port(taken)};
  Mailbox mail([](const Mail&) {});
  const std::byte data{};
  EXPECT_THAT([&] { failure_of(*make_gloo_network(2, options, mail), {{1, &data, 1}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("--port-range")));
}

volatile std::sig_atomic_t broken_pipes = 0;

// The caller writes only if Gloo's own thread has not yet seen the end, hence the many rounds.
TEST(GlooNetwork, ABrokenConnectionIsAnErrorAndNotASignal) {
  const auto before = std::signal(SIGPIPE, [](int) { broken_pipes = 1; });
  const std::byte data{};
  const std::vector sends(2, Send{1, &data, 1});
  const std::set<int> unrelated = ip_connections();
  for (int round = 0; round < 10; ++round) {
    TwoRanks ranks;
    for (const int fd : ip_connections()) {
      if (!unrelated.contains(fd)) ::shutdown(fd, SHUT_WR);
    }
    EXPECT_EQ(failure_of(*ranks.first, sends), std::pair(PeerFailure::Kind::kExiting, 1));
  }
  std::signal(SIGPIPE, before);
  EXPECT_EQ(broken_pipes, 0);
  sigset_t blocked;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  EXPECT_FALSE(::sigismember(&blocked, SIGPIPE));
}

}  // namespace
}  // namespace hvdrun::runtime
