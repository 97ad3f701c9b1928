#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <latch>
#include <thread>

#include "base/fd.h"
#include "runtime/cpu/collectives.h"
#include "runtime/network/gloo/gloo_network.h"
#include "runtime/network/mailbox.h"

namespace hvdrun::runtime {
namespace {

struct Layout {
  int hosts;
  size_t radix;
  /// With one level fewer, some rank would have to connect to more peers than this.
  int most_peers;
};

/// One rank on each host, over Gloo on the loopback interface.
class AllreduceLevels : public testing::TestWithParam<Layout> {
 protected:
  using Body = std::function<void(Collectives&, int rank)>;

  AllreduceLevels() : peer_counts_(size_) {
    reserve_descriptors(4096);
    for (int rank = 0; rank < size_; ++rank) {
      roster_.host_names.push_back("host" + std::to_string(rank));
      roster_.host_of.push_back(rank);
      // Two ranks exchange one message through their mailboxes when they connect.
      mailboxes_.emplace_back([this, rank](RelayedMessage mail) {
        ++peer_counts_[rank];
        ++peer_counts_[mail.peer];
        mailboxes_[mail.peer].deliver({rank, std::move(mail.bytes)});
      });
    }
  }

  void on_each_rank(const Body& body) {
    std::latch finished(size_);
    std::vector<std::jthread> threads;
    threads.reserve(size_);
    for (int rank = 0; rank < size_; ++rank) {
      threads.emplace_back([&, rank] {
        const PeerOptions options{
            .rank = rank, .address = "127.0.0.1", .timeout = std::chrono::seconds(60)};
        Fabric fabric(nullptr, make_gloo_network(size_, options, mailboxes_[rank]));
        Collectives collectives(fabric, roster_, rank, GetParam().radix);
        body(collectives, rank);
        finished.arrive_and_wait();
      });
    }
  }

  /// Each rank gives `value(rank, i)` as element i.
  template <typename T, typename Value>
  std::vector<T> allreduce(Collectives& collectives, int rank, size_t count,
                           const Reduction& reduction, Value value) const {
    std::vector<T> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = value(rank, static_cast<int64_t>(i));
    auto* const data = reinterpret_cast<std::byte*>(values.data());
    const Operand tensor{data, data, count};
    collectives.allreduce(roster_.everyone(), {&tensor, 1}, reduction);
    return values;
  }

  const int size_ = GetParam().hosts;
  Roster roster_;
  std::deque<Mailbox> mailboxes_;
  std::vector<std::atomic<int>> peer_counts_;
};

TEST_P(AllreduceLevels, GiveTheSumAndTheAverageWithFewPeers) {
  on_each_rank([&](Collectives& collectives, int rank) {
    // The shortest tensors leave some ranks without a part at the upper levels.
    for (const size_t count : {1, 7, 20'011}) {
      const auto sums = allreduce<int64_t>(collectives, rank, count, {HVDRUN_INT64, HVDRUN_SUM},
                                           [](int from, int64_t i) { return from * from + i; });
      std::vector<int64_t> expected(count);
      const int64_t squares = (size_ - 1) * size_ * (2 * size_ - 1) / 6;
      for (int64_t i = 0; i < std::ssize(expected); ++i) expected[i] = squares + size_ * i;
      EXPECT_TRUE(sums == expected) << count << " elements on rank " << rank;
    }

    // Element i is huge on the first i ranks, so some sum overflows at each level.
    constexpr double kHuge = 0x1p1023;
    const Reduction average{HVDRUN_FLOAT64, HVDRUN_AVERAGE, 1, 1, static_cast<size_t>(size_)};
    const auto means = allreduce<double>(collectives, rank, size_ + 1, average,
                                         [](int from, int64_t i) { return from < i ? kHuge : 0; });
    for (int i = 0; i <= size_; ++i) EXPECT_EQ(means[i], 1.0 * i / size_ * kHuge) << i;
  });
  EXPECT_EQ(*std::ranges::max_element(peer_counts_), GetParam().most_peers);
}

// The runtime's own radix is 8, with which the third level begins at 65 hosts.
INSTANTIATE_TEST_SUITE_P(Hosts, AllreduceLevels,
                         testing::Values(Layout{8, 2, 3}, Layout{11, 2, 4}, Layout{27, 3, 6},
                                         Layout{65, 8, 12}));

}  // namespace
}  // namespace hvdrun::runtime
