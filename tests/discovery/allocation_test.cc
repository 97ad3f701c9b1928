#include "discovery/schedulers/allocation.h"

#include <gmock/gmock.h>

#include "host_text.h"

namespace hvdrun::discovery {
namespace {

using testing::HasSubstr;

std::string hosts(const Environment& environment) {
  return text_of(find_allocation(environment).value().list);
}

TEST(Allocation, ThereIsNoneWithoutItsVariables) {
  EXPECT_FALSE(find_allocation({{"SLURM_JOB_NODELIST", ""}, {"HOME", "/"}}));
}

TEST(Allocation, SlurmGivesTasksForEachNode) {
  EXPECT_EQ(hosts({{"SLURM_JOB_NODELIST", "g[01-02,07],x"}, {"SLURM_TASKS_PER_NODE", "2(x3),1"}}),
            "g01*2 g02*2 g07*2 x*1");
}

TEST(Allocation, SlurmsGpusDecideUnlessTasksWereAskedFor) {
  Environment environment = {
      {"SLURM_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "64(x2)"}, {"SLURM_GPUS_ON_NODE", "4"}};
  EXPECT_EQ(hosts(environment), "a b");
  environment["SLURM_NTASKS"] = "128";
  EXPECT_EQ(hosts(environment), "a*64 b*64");
}

TEST(Allocation, SlurmsCountsMustFitItsNodes) {
  for (const char* tasks : {"2", "2(x3)", "2(x999999999999)", "x", "2,y"}) {
    EXPECT_THAT(
        refusal([&] { hosts({{"SLURM_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", tasks}}); }),
        HasSubstr("SLURM_TASKS_PER_NODE"));
  }
}

TEST(Allocation, LsfGivesPairsAndCsmALaunchNodeFirst) {
  EXPECT_EQ(hosts({{"LSB_MCPU_HOSTS", "a 1 b 4 c 4 "}}), "a*1 b*4 c*4");
  EXPECT_EQ(hosts({{"LSB_MCPU_HOSTS", "a 1 b 4"}, {"CSM_ALLOCATION_ID", "7"}}), "b*4");
  EXPECT_THAT(refusal([] { hosts({{"LSB_MCPU_HOSTS", "a 1 b"}}); }), HasSubstr("pairs"));
}

TEST(Allocation, AMissingFileIsNamedWithItsVariable) {
  EXPECT_THAT(refusal([] { hosts({{"PBS_NODEFILE", "/no/such"}}); }),
              AllOf(HasSubstr("/no/such"), HasSubstr("PBS_NODEFILE")));
}

}  // namespace
}  // namespace hvdrun::discovery
