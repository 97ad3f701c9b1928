#include <gmock/gmock.h>

#include "cli/render/stacks_text.h"
#include "cli/render/status_text.h"

namespace hvdrun::cli {
namespace {

using testing::HasSubstr;

TEST(Status, ALargeJobFitsAScreenAndKeepsTheRanksWorthALook) {
  launcher::JobStatus job{.pid = 7, .program = "python"};
  job.ranks.assign(
      1000, {"node",
             contract::RankStatus{.device = "CPU", .running_seconds = 100, .waited_seconds = 40}});
  job.ranks[700].status->waited_seconds = 3;
  job.ranks[800].status->waited_seconds = 30;
  job.ranks[900].status.reset();

  EXPECT_THAT(launcher::stragglers_of(job), testing::ElementsAre(700));
  const std::string text = status_text(job, false);
  EXPECT_LT(std::count(text.begin(), text.end(), '\n'), 30);
  EXPECT_THAT(text, HasSubstr("\n700 * "));
  EXPECT_THAT(text, testing::ContainsRegex("\n900 +node[ -]+no answer"));
  EXPECT_THAT(text, HasSubstr("and 976 more"));
  EXPECT_THAT(status_text(job, true), HasSubstr("\n999 "));
}

/// A job of plain PyTorch scripts, two to a host, that all wait in backward().
launcher::JobStatus waiting_job(int size) {
  std::vector<protocol::Frame> frames;
  for (int line = 9; line > 0; --line) frames.push_back({"/lib/torch.py", line, "inner", true});
  frames.push_back({"/src/train.py", 9, "<module>"});
  launcher::JobStatus job{.pid = 7, .program = "python"};
  for (int rank = 0; rank < size; ++rank) {
    job.ranks.push_back({.host = "node" + std::to_string(rank / 2),
                         .stage = launcher::RankRow::Stage::kBeforeInit,
                         .snapshot = protocol::RankSnapshot{.state = 'S',
                                                            .resident_bytes = uint64_t{3} << 29,
                                                            .seconds_since_output = 12,
                                                            .is_python = true,
                                                            .threads = {{"MainThread", frames}}},
                         .busy_cores = 0.5});
  }
  return job;
}

protocol::RankSnapshot& snapshot_of(launcher::JobStatus& job, int rank) {
  return job.ranks[rank].snapshot.value();  // NOLINT(bugprone-unchecked-optional-access)
}

TEST(Status, AScriptWithoutOurRuntimeShowsItsProcessAndPlace) {
  launcher::JobStatus job = waiting_job(3);
  job.ranks[1].awaited = true;
  snapshot_of(job, 1).state = 'T';
  job.ranks[2].snapshot.reset();

  EXPECT_EQ(status_text(job, false), R"(job 7: python, 3 ranks, running for 0 s
RANK  HOST   CPU  MEMORY   LAST OUTPUT  NOW
0     node0  50%  1.5 GiB  12 s ago     at train.py:9 in <module>
1 *   node0  50%  1.5 GiB  12 s ago     stopped at train.py:9 in <module>
2     node1  -    -        -            no answer from the host
* 1 straggler: the other ranks wait for these
)");
}

TEST(Stacks, LikeRanksAreGroupedAndTheOddOneComesFirst) {
  launcher::JobStatus job = waiting_job(1000);
  snapshot_of(job, 700).threads[0].frames = {{"/src/train.py", 6, "load\033[2J"}};

  EXPECT_EQ(stacks_text(job, false), R"(job 7: python, 1000 ranks, running for 0 s

rank 700 on node350
  /src/train.py:6 in load?[2J

ranks 0-699, 701-999 on node0, node1, node2, node3 and 496 more
  /src/train.py:9 in <module>
  /lib/torch.py:1 in inner
  ... 6 more library frames
  /lib/torch.py:8 in inner
  /lib/torch.py:9 in inner
)");
  EXPECT_THAT(stacks_text(job, true), HasSubstr("/lib/torch.py:5 in inner"));
}

TEST(Stacks, OfTwoRanksTheAwaitedOneComesFirst) {
  launcher::JobStatus job = waiting_job(2);
  job.ranks[1].awaited = true;
  snapshot_of(job, 1).threads.clear();
  snapshot_of(job, 1).why_no_stack = "ptrace is forbidden";

  EXPECT_THAT(stacks_text(job, false),
              HasSubstr(" s\n\nrank 1 on node0: keeping the others waiting\n"
                        "  no stack: ptrace is forbidden\n\nrank 0 on node0\n"));
}

}  // namespace
}  // namespace hvdrun::cli
