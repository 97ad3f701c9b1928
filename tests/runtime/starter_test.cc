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

Variables step_of(const char* tasks) {
  return {{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", tasks}, {"SLURM_STEP_NODELIST", "a"}};
}

Variables operator+(Variables first, const Variables& second) {
  first.insert(second.begin(), second.end());
  return first;
}

TEST(Starter, TheRanksOfEveryProcessManagerUseMpi) {
  for (const char* name : {"PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE",
                           "MV2_COMM_WORLD_RANK", "FLUX_TASK_RANK", "JSM_NAMESPACE_RANK"}) {
    EXPECT_EQ(starter({{name, "0"}}).kind, Kind::kMpi) << name;
  }
  const Variables flux{{"FLUX_TASK_RANK", "0"}, {"FLUX_JOB_SIZE", "2"}};
  EXPECT_EQ(starter(step_of("2") + flux).kind, Kind::kMpi);
  EXPECT_EQ(starter(step_of("1") + Variables{{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}}).kind,
            Kind::kMpi);
}

TEST(Starter, MpiMustHaveJoinedTheManagersJob) {
  const MpiPlace sized{.variable = "PMI_RANK", .size = 2};
  const MpiPlace unsized{.variable = "PMIX_RANK"};
  EXPECT_THROW(require_mpi_agrees(sized, 0, 1), InputError);
  EXPECT_THROW(require_mpi_agrees(unsized, 0, 1), InputError);
  EXPECT_NO_THROW(require_mpi_agrees(sized, 0, 2));
  EXPECT_NO_THROW(require_mpi_agrees(unsized, 0, 2));
}

TEST(Starter, ARankThatCannotFindTheOthersIsRefusedUnlessToldToRunAlone) {
  const Variables torch_alone{{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"MASTER_ADDR", "a"}};
  for (const Variables& variables : std::vector<Variables>{
           {{"RANK", "0"}, {"WORLD_SIZE", "2"}},
           {{"RANK", "0"}},
           {{"WORLD_SIZE", "2"}, {"MASTER_ADDR", "a"}},
           {{"LOCAL_RANK", "1"}},
           {{"HOROVOD_RANK", "1"}},
           {{"HOROVOD_SIZE", "2"}},
           {{"HOROVOD_RANK", "0"}, {"HOROVOD_SIZE", "2"}},
           {{"HOROVOD_LOCAL_RANK", "1"}},
           {{"SLURM_PROCID", "1"}},
           {{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}},
           {{"PET_NODE_RANK", "0"}, {"PET_NNODES", "1:4"}},
           {{"PMI_SIZE", "2"}},
           step_of("4") + torch_alone,
           step_of("1") + Variables{{"RANK", "1"}, {"WORLD_SIZE", "2"}},
       }) {
    SCOPED_TRACE(testing::PrintToString(variables));
    EXPECT_THAT([&] { starter(variables); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr("HVDRUN_ALONE=1")));
    EXPECT_EQ(starter(variables + Variables{{"HVDRUN_ALONE", "1"}}).kind, Kind::kAlone);
  }
}

TEST(Starter, TheOnlyRankAndAnAllocationsShellAreAlone) {
  for (const Variables& variables : std::vector<Variables>{
           {{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"LOCAL_RANK", "0"}},
           {{"HOROVOD_RANK", "0"}, {"HOROVOD_SIZE", "1"}},
           {{"PMI_RANK", "0"}, {"PMI_SIZE", "1"}},
           {{"LOCAL_RANK", "-1"}},
           {{"PBS_VNODENUM", "0"}, {"PBS_NP", "8"}},
           {{"FLUX_URI", "local:///run/flux"}, {"PMIX_MCA_gds", "hash"}},
       }) {
    EXPECT_EQ(starter(variables).kind, Kind::kAlone) << testing::PrintToString(variables);
  }
}

TEST(Starter, BadVariablesAreNamed) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([] { starter({{"RANK", "2"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "a"}}); },
              ThrowsMessage<InputError>(HasSubstr("RANK is 2, but WORLD_SIZE is only 2")));
  EXPECT_THAT([] { starter({{"HOROVOD_CPU_OPERATIONS", "ccl"}}); },
              ThrowsMessage<InputError>(HasSubstr("gloo or mpi")));
  Variables torchrun{{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "a"}};
  torchrun["HVDRUN_MASTER_PORT"] = "70000";
  EXPECT_THAT([&] { starter(torchrun); },
              ThrowsMessage<InputError>(HasSubstr("HVDRUN_MASTER_PORT: 70000 is over the limit")));
  torchrun["HVDRUN_ALONE"] = "true";
  EXPECT_EQ(starter(torchrun).kind, Kind::kAlone);
}

}  // namespace
}  // namespace hvdrun::runtime
