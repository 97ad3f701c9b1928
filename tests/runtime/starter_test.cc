#include "runtime/bootstrap/starter.h"

#include <gmock/gmock.h>

#include <map>

#include "runtime/settings/settings.h"

namespace hvdrun::runtime {
namespace {

using Kind = Starter::Kind;
using Variables = std::map<std::string, std::string>;

template <typename Read>
auto with(const Variables& variables, Read read) {
  ::clearenv();
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  return read();
}

Starter starter(const Variables& variables) { return with(variables, Starter::from_environment); }

TEST(Starter, ABatchScriptWithoutSrunIsAlone) {
  EXPECT_EQ(starter({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}).kind, Kind::kAlone);
}

TEST(Starter, SrunTasksMeetOnTheFirstNode) {
  const Starter found = starter({{"SLURM_PROCID", "3"},
                                 {"SLURM_STEP_NUM_TASKS", "8"},
                                 {"SLURM_STEP_NODELIST", "r[1-2]n[07,09],login"},
                                 {"PMI_RANK", "3"}});
  EXPECT_EQ(found.kind, Kind::kDirect);
  EXPECT_EQ(found.host, "r1n07");
  EXPECT_EQ(found.rank, 3);
}

TEST(Starter, TheInnermostStarterWins) {
  Variables variables{
      {"OMPI_COMM_WORLD_RANK", "0"}, {"RANK", "5"}, {"WORLD_SIZE", "8"}, {"MASTER_ADDR", "a"}};
  EXPECT_EQ(starter(variables).kind, Kind::kMpi);
  variables["TORCHELASTIC_RUN_ID"] = "none";
  EXPECT_EQ(starter(variables).rank, 5);
}

TEST(Starter, AJobIsOnOneHostOnlyIfItsStarterSaysSo) {
  Variables torch{{"RANK", "0"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "a"}};
  EXPECT_FALSE(starter(torch).one_host);
  torch["MASTER_ADDR"] = "localhost";
  EXPECT_TRUE(starter(torch).one_host);
  torch["LOCAL_WORLD_SIZE"] = "2";
  EXPECT_FALSE(starter(torch).one_host);

  Variables slurm{{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}};
  for (const std::string nodes : {"a1", "a[1-2]", "localhost,a"}) {
    slurm["SLURM_STEP_NODELIST"] = nodes;
    EXPECT_EQ(starter(slurm).one_host, nodes == "a1");
  }
}

TEST(Starter, BadVariablesAreNamed) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([] { starter({{"RANK", "2"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "a"}}); },
              ThrowsMessage<InputError>(HasSubstr("RANK is 2, but WORLD_SIZE is only 2")));
  EXPECT_THAT([] { starter({{"HOROVOD_CPU_OPERATIONS", "ccl"}}); },
              ThrowsMessage<InputError>(HasSubstr("gloo or mpi")));
}

}  // namespace
}  // namespace hvdrun::runtime
