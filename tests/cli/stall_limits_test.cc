#include <gtest/gtest.h>

#include "cli/options/command_line.h"

namespace hvdrun::cli {
namespace {

using namespace std::chrono_literals;

constexpr char kWarning[] = "HOROVOD_STALL_CHECK_TIME_SECONDS";
constexpr char kShutdown[] = "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS";
constexpr char kDisable[] = "HOROVOD_STALL_CHECK_DISABLE";

launcher::StallLimits limits(std::vector<std::string> words, launcher::Environment inherited = {}) {
  words.emplace_back("true");
  return CommandLine(words, std::move(inherited)).request().job.stall;
}

TEST(StallLimits, ByDefaultAStallIsReportedAndNeverEnded) {
  const launcher::StallLimits usual = limits({}, {{kWarning, ""}, {kDisable, ""}});
  EXPECT_TRUE(usual.enabled);
  EXPECT_EQ(usual.warning, 60s);
  EXPECT_FALSE(usual.shutdown);
}

TEST(StallLimits, TheValueThatRanksGetIsTheOneThatCounts) {
  const launcher::Environment inherited{{kWarning, "2m"}, {kShutdown, "1h"}, {kDisable, "yes"}};
  EXPECT_EQ(limits({}, inherited).warning, 2min);
  EXPECT_EQ(limits({}, inherited).shutdown, 1h);
  EXPECT_FALSE(limits({}, inherited).enabled);
  EXPECT_TRUE(limits({"--stall-check"}, inherited).enabled);
  EXPECT_EQ(limits({"--stall-check-warning-time-seconds", "5"}, inherited).warning, 5s);
  EXPECT_EQ(limits({"--env", std::string(kWarning) + "=500ms"}, inherited).warning, 500ms);
  EXPECT_EQ(limits({std::string(kShutdown) + "=7"}, inherited).shutdown, 7s);
}

TEST(StallLimits, ZeroMeansNever) {
  const launcher::StallLimits never = limits({}, {{kWarning, "0"}, {kShutdown, "0"}});
  EXPECT_FALSE(never.warning);
  EXPECT_FALSE(never.shutdown);
}

}  // namespace
}  // namespace hvdrun::cli
