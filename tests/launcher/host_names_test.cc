#include "launcher/hosts/host_names.h"

#include <gmock/gmock.h>

namespace hvdrun::launcher {
namespace {

using testing::ElementsAre;

TEST(HostNames, AnAliasAddsItsSlotsForAsLongAsItIsListed) {
  HostNames names;
  names.list({{"a", 1}, {"b", 1}, {"10.0.0.1", 2}});
  names.fold("10.0.0.1", "a", "machine 1");
  EXPECT_THAT(names.names(), ElementsAre("a", "b"));
  EXPECT_EQ(names.find("a")->slots, 3);

  names.list({{"b", 1}, {"10.0.0.1", 2}});
  EXPECT_THAT(names.names(), ElementsAre("b", "a"));
  EXPECT_EQ(names.find("a")->name, "10.0.0.1");
  EXPECT_EQ(names.find("a")->slots, 2);

  names.list({{"a", 1}});
  names.list({{"a", 1}, {"10.0.0.1", 2}});
  EXPECT_THAT(names.names(), ElementsAre("a", "10.0.0.1"));
}

TEST(HostNames, ANameThatLeadsToANewMachineLosesItsAliases) {
  HostNames names;
  names.list({{"a", 1}, {"b", 1}});
  names.fold("b", "a", "machine 1");
  EXPECT_FALSE(names.confirm("a", "machine 1"));
  EXPECT_TRUE(names.confirm("a", "machine 2"));
  EXPECT_THAT(names.names(), ElementsAre("a", "b"));
}

TEST(HostNames, MachinesBehindOneNameKeepTheirNumbers) {
  HostNames names;
  names.list({{.name = "gate", .port = 2201}, {.name = "gate", .port = 2202}});
  EXPECT_THAT(names.names(), ElementsAre("gate", "gate-2"));
  names.list({{.name = "gate", .port = 2202}});
  EXPECT_THAT(names.names(), ElementsAre("gate-2"));
}

}  // namespace
}  // namespace hvdrun::launcher
