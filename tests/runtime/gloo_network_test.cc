#include "runtime/network/gloo/gloo_network.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <future>
#include <random>
#include <set>
#include <vector>

#include "runtime/control/fiber.h"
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

  Mailbox first_mail{
      [this](RelayedMessage mail) { second_mail.deliver({0, std::move(mail.bytes)}); }};
  Mailbox second_mail{
      [this](RelayedMessage mail) { first_mail.deliver({1, std::move(mail.bytes)}); }};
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
  Mailbox second_mail([](const RelayedMessage&) {});
  std::unique_ptr<Network> first;
  Mailbox first_mail([&](RelayedMessage mail) {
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
  Mailbox mail([](const RelayedMessage&) {});
  const std::byte data{};
  EXPECT_THAT([&] { failure_of(*make_gloo_network(2, options, mail), {{1, &data, 1}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("--port-range")));
}

/// More than the kernel's buffers hold for a peer that does not read.
constexpr size_t kLongPiece = size_t{24} << 20;

TEST(GlooNetwork, PiecesOfAnySizeArriveInOrderBothWaysAtOnce) {
  const std::vector<size_t> sizes{1, size_t{1} << 20, (size_t{1} << 20) + 1, 47, kLongPiece / 2};
  const auto data_of = [](int rank) {
    std::vector<uint32_t> words(kLongPiece / sizeof(uint32_t));
    std::ranges::generate(words, std::minstd_rand(rank + 1));
    return words;
  };
  const auto swap_with = [&](Network& network, int peer) {
    const std::vector<uint32_t> own = data_of(1 - peer);
    std::vector<uint32_t> theirs(own.size());
    std::vector<Send> sends;
    std::vector<Receive> receives;
    size_t end = 0;
    for (const size_t bytes : sizes) {
      sends.push_back({peer, reinterpret_cast<const std::byte*>(own.data()) + end, bytes});
      receives.push_back({peer, reinterpret_cast<std::byte*>(theirs.data()) + end, bytes});
      end += bytes;
    }
    network.start(sends, receives);
    network.finish();
    EXPECT_EQ(std::memcmp(theirs.data(), data_of(peer).data(), end), 0);
    EXPECT_THAT(network.state().awaited, testing::IsEmpty());
  };
  const TwoRanks ranks;
  auto other = std::async(std::launch::async, [&] { swap_with(*ranks.second, 0); });
  swap_with(*ranks.first, 1);
  other.get();
}

TEST(GlooNetwork, ASendLastsUntilItsBytesHaveLeftAndPausesAtItsDeadline) {
  const std::set<int> unrelated = ip_connections();
  const TwoRanks ranks;
  // The sender's kernel takes the whole piece, and the receiver's only a part of it.
  std::vector<std::byte> data(size_t{256} << 10);
  for (const int fd : ip_connections()) {
    if (unrelated.contains(fd)) continue;
    if (int unsent = 0; ::ioctl(fd, SIOCOUTQNSD, &unsent) != 0) {
      GTEST_SKIP() << "unsent bytes cannot be counted here, as under QEMU";
    }
    const int large = 1 << 20;
    const int small = 32 << 10;
    ::setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &large, sizeof large);
    ::setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
  }
  Fiber sending([&] { EXPECT_FALSE(failure_of(*ranks.first, {{1, data.data(), data.size()}})); });
  ASSERT_FALSE(sending.run(Clock::now() + std::chrono::milliseconds(20)));
  EXPECT_THAT(ranks.first->state().awaited, testing::ElementsAre(1));

  auto receiving = std::async(std::launch::async, [&] {
    std::vector<std::byte> received(data.size());
    ranks.second->start({}, std::vector{Receive{0, received.data(), received.size()}});
    ranks.second->finish();
  });
  EXPECT_TRUE(sending.run(TimePoint::max()));
  receiving.get();
}

TEST(GlooNetwork, AnAbortEndsATransferAndAllLaterOnes) {
  const TwoRanks ranks;
  std::byte data{};
  ranks.first->start({}, std::vector{Receive{1, &data, 1}});
  auto waiting = std::async(std::launch::async, [&] { ranks.first->finish(); });
  ranks.first->abort();
  EXPECT_THROW(waiting.get(), Error);
  EXPECT_THROW(ranks.first->start(std::vector{Send{1, &data, 1}}, {}), Error);
}

TEST(GlooNetwork, APeerThatEndsInTheMiddleOfAPieceIsNamed) {
  std::vector<std::byte> data(kLongPiece);
  const std::vector<Send> sends{{1, data.data(), data.size()}};
  TwoRanks without_receiver;
  without_receiver.first->start(sends, {});
  without_receiver.second.reset();
  EXPECT_THROW(without_receiver.first->finish(), PeerFailure);

  TwoRanks without_sender;
  without_sender.first->start(sends, {});
  without_sender.first.reset();
  without_sender.second->start({}, std::vector{Receive{0, data.data(), data.size()}});
  EXPECT_THAT([&] { without_sender.second->finish(); },
              testing::ThrowsMessage<PeerFailure>(testing::HasSubstr("link to rank 0")));
}

volatile std::sig_atomic_t broken_pipes = 0;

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
