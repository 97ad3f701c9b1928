#include <gmock/gmock.h>

#include <set>

#include "runtime/bench/outliers.h"
#include "runtime/bench/pairing.h"

namespace hvdrun::bench {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

Figures even_cluster(int hosts) {
  Figures figures;
  for (int host = 0; host < hosts; ++host) {
    figures.hosts.push_back({std::string(1, static_cast<char>('a' + host)), 10e9});
    for (int other = 0; other < host; ++other) figures.links.push_back({other, host, 50e-6, 1e9});
  }
  return figures;
}

TEST(BenchPairing, PartnersAreMutualAndNeverMeetTwice) {
  for (int hosts = 1; hosts <= 40; ++hosts) {
    std::set<std::pair<int, int>> met;
    for (int round = 0; round < round_count(hosts); ++round) {
      for (int host = 0; host < hosts; ++host) {
        const std::optional<int> partner = partner_of(host, round, hosts);
        if (!partner) continue;
        ASSERT_NE(*partner, host);
        ASSERT_EQ(partner_of(*partner, round, hosts), host);
        ASSERT_TRUE(met.emplace(host, *partner).second);
      }
    }
    EXPECT_GE(std::ssize(met), hosts * (hosts <= 10 ? hosts - 1 : 8)) << hosts;
  }
}

TEST(BenchOutliers, SmallDifferencesAreNoFinding) {
  Figures figures = even_cluster(4);
  figures.hosts[1].copy_rate = 6e9;
  figures.links[0].rate = 0.6e9;
  figures.links[1].round_trip = 300e-6;
  EXPECT_THAT(find_slow(figures), IsEmpty());
}

TEST(BenchOutliers, OneBadLinkNamesBothEnds) {
  Figures figures = even_cluster(4);
  figures.links[2].round_trip = 4e-3;
  EXPECT_THAT(find_slow(figures),
              ElementsAre(Field(&Finding::text,
                                "the link between b and c: 1.00 GB/s and 4.00 ms, where good links "
                                "have 1.00 GB/s and 50.0 us")));
}

TEST(BenchOutliers, AHostIsNamedInPlaceOfItsLinksEvenWhenTheyAreMost) {
  Figures figures = even_cluster(3);
  figures.links[1].rate = figures.links[2].rate = 1e8;
  EXPECT_THAT(find_slow(figures), ElementsAre(Field(&Finding::hosts, ElementsAre("c"))));
}

TEST(BenchOutliers, SlowMemoryNamesTheHost) {
  Figures figures = even_cluster(2);
  figures.hosts[0].copy_rate = 2e9;
  EXPECT_THAT(find_slow(figures), ElementsAre(Field(&Finding::hosts, ElementsAre("a"))));
}

TEST(BenchFigures, BusRateIsWhatALinkOfARingCarries) {
  const AllreduceFigures allreduce{.bytes = 4000, .time = 2};
  EXPECT_DOUBLE_EQ(bus_rate(allreduce, 1), 0);
  EXPECT_DOUBLE_EQ(bus_rate(allreduce, 2), 2000);
  EXPECT_DOUBLE_EQ(bus_rate(allreduce, 8), 3500);
}

}  // namespace
}  // namespace hvdrun::bench
