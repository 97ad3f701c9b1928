#include "discovery/schedulers/mpijob.h"

#include <gtest/gtest.h>

namespace hvdrun::discovery {
namespace {

TEST(MpiJob, TheOperatorsMarkTheirLaunchers) {
  EXPECT_TRUE(is_mpijob_launcher({{"K_MPI_JOB_ROLE", "launcher"}}));
  EXPECT_TRUE(is_mpijob_launcher({{"OMPI_MCA_plm_rsh_agent", "/etc/mpi/kubexec.sh"}}));
  EXPECT_FALSE(is_mpijob_launcher({{"K_MPI_JOB_ROLE", "worker"}}));
}

TEST(MpiJob, TrainersLauncherIsAPodWithTrainersHostfile) {
  const Environment::value_type pod{"KUBERNETES_SERVICE_HOST", "10.77.0.1"};
  const std::string variable = "OMPI_MCA_orte_default_hostfile";
  EXPECT_TRUE(is_mpijob_launcher({pod, {variable, "/etc/mpi/hostfile"}}));
  EXPECT_FALSE(is_mpijob_launcher({pod, {variable, "/home/alice/hosts"}}));
  EXPECT_FALSE(is_mpijob_launcher({pod}));
  EXPECT_FALSE(is_mpijob_launcher({{variable, "/etc/mpi/hostfile"}}));
}

}  // namespace
}  // namespace hvdrun::discovery
