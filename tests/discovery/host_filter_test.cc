#include "discovery/hostfile/host_filter.h"

#include <gmock/gmock.h>

#include "host_text.h"

namespace hvdrun::discovery {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

HostList four() { return parse_host_list("gpu[1-3],big:8"); }

TEST(HostFilter, IncludeKeepsTheOrderOfTheList) {
  HostList list = four();
  include_hosts(list, "BIG,gpu[2-9]");
  EXPECT_EQ(text_of(list), "gpu2 gpu3 big*8");
}

TEST(HostFilter, GpusFollowAHostInDeepSpeedsFormOrOurs) {
  for (const char* selection : {"gpu1@big:0,2,3", "big:0,2-3,gpu1"}) {
    HostList list = four();
    include_hosts(list, selection);
    EXPECT_FALSE(restricts_gpus(list.hosts.at(0)));
    EXPECT_THAT(usable_gpus(list.hosts.at(1), 8), ElementsAre(0, 2, 3));
    EXPECT_EQ(slot_count(list.hosts[1], 8), 3);
  }
}

TEST(HostFilter, ExcludeDropsHostsOrOnlyTheirGpus) {
  HostList list = four();
  exclude_hosts(list, "gpu[1-2],*:1");
  EXPECT_EQ(text_of(list), "gpu3 big*8");
  EXPECT_THAT(usable_gpus(list.hosts[0], 3), ElementsAre(0, 2));
  EXPECT_THAT(refusal([&] { usable_gpus(list.hosts[0], 1); }), HasSubstr("GPU 1 of gpu3"));
}

TEST(HostFilter, AnUnknownNameFailsIncludeAndOnlyWarnsInExclude) {
  HostList list = four();
  EXPECT_THAT(refusal([&] { include_hosts(list, "bgi"); }), HasSubstr("Did you mean big?"));
  exclude_hosts(list, "other");
  EXPECT_THAT(list.warnings, ElementsAre(HasSubstr("'other' is not among")));
  EXPECT_THAT(refusal([&] { include_hosts(list, "0,1"); }), HasSubstr("'*:0'"));
  EXPECT_THAT(refusal([&] { exclude_hosts(list, "*"); }), HasSubstr("leaves no host"));
}

TEST(Host, WithoutACountItHasASlotForEachGpuOrOne) {
  EXPECT_EQ(slot_count({.name = "a"}, 4), 4);
  EXPECT_EQ(slot_count({.name = "a"}, 0), 1);
  EXPECT_EQ(slot_count({.name = "a", .slots = 6}, 4), 6);
}

}  // namespace
}  // namespace hvdrun::discovery
