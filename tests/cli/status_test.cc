#include "cli/render/status_text.h"

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace hvdrun::cli
