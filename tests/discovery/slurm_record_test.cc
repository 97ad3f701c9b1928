#include "discovery/schedulers/slurm_record.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace hvdrun::discovery {
namespace {

using testing::ElementsAre;
using testing::Pair;

SlurmRecord record_of(const std::string& lines) {
  return parse_slurm_records("JobId=7 JobName=x\n" + lines).at("7");
}

TEST(SlurmRecord, CountsGpusOfEveryTypeAndNothingElse) {
  const SlurmRecord record = record_of(
      "     Nodes=a[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0),gpu:t4:1(IDX:1)\n"
      "     Nodes=b CPU_IDs=0 Mem=0 GRES=gpu(CNT:5),gpumem:9(IDX:0)\n"
      "     Nodes=c CPU_IDs=0 Mem=0 GRES=\n");
  EXPECT_THAT(record.gpus, ElementsAre(Pair("a1", 3), Pair("a2", 3), Pair("b", 5)));
}

TEST(SlurmRecord, ReadsTheRequestInBothSpellings) {
  for (const std::string prefix : {"gres:", "gres/"}) {
    const SlurmRecord by_node = record_of("   TresPerNode=" + prefix + "gpu:a100:4\n");
    EXPECT_TRUE(by_node.asks_by_node);
    const SlurmRecord by_job =
        record_of("   TresPerJob=" + prefix + "gpu:8\n   TresPerNode=" + prefix + "nvme:2\n");
    EXPECT_FALSE(by_job.asks_by_node);
    EXPECT_THAT(by_job.other_gres, ElementsAre("nvme:2"));
  }
}

TEST(SlurmRecord, TheUsersOwnTextIsNotReadAsFields) {
  const SlurmRecord record = record_of(
      "   JobState=RUNNING Reason=None\n"
      "   Comment=JobState=CANCELLED Reason=TimeLimit PreemptTime=now Nodes=z GRES=gpu:1(IDX:0)\n");
  EXPECT_EQ(record.state, "RUNNING");
  EXPECT_TRUE(!record.preempted && !record.timed_out && record.gpus.empty());
}

TEST(SlurmRecord, AJobIdThatIsNoNumberReachesNoShell) {
  EXPECT_THAT([] { query_slurm_record("1; true"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("is not a Slurm job id")));
}

}  // namespace
}  // namespace hvdrun::discovery
