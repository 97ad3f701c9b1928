#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "discovery/schedulers/allocation.h"
#include "discovery/schedulers/stray_variables.h"
#include "host_text.h"

namespace hvdrun::discovery {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class BatchAllocation : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  std::string file(const std::string& name, const std::string& text = "") {
    const fs::path path = fs::path(folder_) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  static std::string hosts(const Environment& environment) {
    return text_of(find_allocation(environment).value().list);
  }
  static std::vector<std::string> program(const Environment& environment) {
    return find_allocation(environment).value().remote_exec;
  }

  std::string folder_ = testing::TempDir() + "allocation-XXXXXX";
};

TEST_F(BatchAllocation, AnExportedMpiHostfileComesFirstOnlyInALauncherPod) {
  for (const char* name :
       {"OMPI_MCA_orte_default_hostfile", "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"}) {
    Environment environment = {{name, file("default", "home:1\n")}};
    EXPECT_EQ(hosts(environment), "home*1");
    environment["SGE_JOB_SPOOL_DIR"] = folder_;
    EXPECT_EQ(hosts(environment), "localhost");
    environment.erase("SGE_JOB_SPOOL_DIR");
    environment["SLURM_JOB_NODELIST"] = "a,b";
    EXPECT_EQ(hosts(environment), "a b");
    environment["K_MPI_JOB_ROLE"] = "launcher";
    EXPECT_EQ(hosts(environment), "home*1");
    EXPECT_THAT(stray_variables(environment), IsEmpty());
  }
}

TEST_F(BatchAllocation, TheAllocationThatListsThisMachineWins) {
  Environment environment = {{"SLURM_JOB_NODELIST", "old"},
                             {"SLURM_CONF", "/etc/slurm.conf"},
                             {"LSB_MCPU_HOSTS", "broken"},
                             {"PBS_NODEFILE", "/no/such"},
                             {"PE_HOSTFILE", file("pe", "localhost 2 q UNDEFINED\n")}};
  EXPECT_EQ(hosts(environment), "localhost*2");
  EXPECT_THAT(stray_variables(environment), ElementsAre("SLURM_JOB_NODELIST"));
  environment.erase("PE_HOSTFILE");
  EXPECT_EQ(hosts(environment), "old");
  EXPECT_THAT(stray_variables(environment), IsEmpty());
}

TEST_F(BatchAllocation, GpusDecideTheSlotsOnlyInAJobThatHasSome) {
  const auto with = [](const char* name, const char* value) {
    return hosts({{"LSB_MCPU_HOSTS", "a 8 b 8"}, {name, value}});
  };
  EXPECT_EQ(with("CUDA_VISIBLE_DEVICES", "0"), "a b");
  EXPECT_EQ(with("ROCR_VISIBLE_DEVICES", "0,1"), "a b");
  EXPECT_EQ(with("SGE_HGR_GPU", "gpu0"), "a b");
  EXPECT_EQ(with("CUDA_VISIBLE_DEVICES", ""), "a*8 b*8");
  EXPECT_EQ(with("CUDA_VISIBLE_DEVICES", "-1"), "a*8 b*8");
  EXPECT_EQ(with("SGE_HGR_gpu", "2.000000"), "a*8 b*8");
}

TEST_F(BatchAllocation, TorquesGpuFileIsOptionalButMustFitTheHosts) {
  Environment environment = {{"PBS_NODEFILE", file("nodes", "a-gpu1\nb\nb\n")},
                             {"PBS_GPUFILE", "/no/such"}};
  EXPECT_EQ(hosts(environment), "a-gpu1*1 b*2");
  environment["PBS_GPUFILE"] = file("gpus", "a-gpu1-gpu2\n");
  EXPECT_EQ(hosts(environment), "a-gpu1 b*2");
  EXPECT_THAT(find_allocation(environment).value().shares["a-gpu1"].gpus, ElementsAre("gpu2"));
  for (const char* line : {"c-gpu0", "b", "b-gpu", "b-gpux"}) {
    file("gpus", sformat("b-gpu0\n{}\n", line));
    EXPECT_THAT(refusal([&] { hosts(environment); }),
                AllOf(HasSubstr("gpus:2: "), HasSubstr("PBS_GPUFILE")));
  }
}

TEST_F(BatchAllocation, PbsHasAProgramOnlyInsideAJob) {
  const std::string tmrsh = file("pbs/bin/pbs_tmrsh");
  Environment environment = {{"PBS_NODEFILE", file("nodes", "a\n")},
                             {"PBS_CONF_FILE", file("conf", "PBS_EXEC=" + folder_ + "/pbs\n")}};
  EXPECT_THAT(program(environment), IsEmpty());
  environment["PBS_JOBCOOKIE"] = "1";
  EXPECT_THAT(program(environment), ElementsAre(tmrsh));

  // OpenPBS's pbsdsh does not take Torque's flags.
  const std::string pbsdsh = file("bin/pbsdsh");
  environment["PBS_EXEC"] = folder_;
  environment["PATH"] = folder_ + "/bin";
  EXPECT_THAT(program(environment), IsEmpty());
  environment["PBS_VERSION"] = "TORQUE-6.1.3";
  EXPECT_THAT(program(environment), ElementsAre(pbsdsh));
}

TEST_F(BatchAllocation, LsfHasNoProgramUnderCsm) {
  const std::string blaunch = file("blaunch");
  Environment environment = {
      {"LSB_MCPU_HOSTS", "a 1 b 4"}, {"LSB_JOBID", "1"}, {"LSF_BINDIR", folder_}};
  EXPECT_THAT(program(environment), ElementsAre(blaunch));
  environment["CSM_ALLOCATION_ID"] = "7";
  EXPECT_THAT(program(environment), IsEmpty());
}

}  // namespace
}  // namespace hvdrun::discovery
