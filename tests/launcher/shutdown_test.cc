#include "launcher/job/shutdown.h"

#include <gtest/gtest.h>

#include <csignal>

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

const Grace kGrace{5s, 40s, "the scheduler"};
const TimePoint kNow;

TEST(Shutdown, OnlyASeparateCtrlCKillsAtOnce) {
  Shutdown shutdown(kGrace);
  EXPECT_EQ(shutdown.signalled(SIGINT, kNow).value().signal, SIGINT);
  EXPECT_FALSE(shutdown.signalled(SIGINT, kNow + 1ms));
  EXPECT_FALSE(shutdown.signalled(SIGTERM, kNow + 1s));
  EXPECT_EQ(shutdown.signalled(SIGINT, kNow + 1s).value().signal, SIGKILL);
}

TEST(Shutdown, ASignalFromOutsideLengthensTheGraceAfterAFailureOnce) {
  Shutdown shutdown(kGrace);
  EXPECT_EQ(shutdown.stop(SIGTERM, false, kNow).value().grace_seconds, 5);
  EXPECT_FALSE(shutdown.next_reminder());
  EXPECT_EQ(shutdown.signalled(SIGHUP, kNow + 1s).value().grace_seconds, 40);
  EXPECT_FALSE(shutdown.signalled(SIGTERM, kNow + 2s));
  EXPECT_FALSE(shutdown.stop(SIGTERM, false, kNow + 2s));
  EXPECT_FALSE(shutdown.begun_from_outside());
}

TEST(Shutdown, TheWaitIsAnnouncedUntilItEnds) {
  Shutdown shutdown(kGrace);
  EXPECT_EQ(shutdown.signalled(SIGHUP, kNow).value().signal, SIGTERM);
  EXPECT_EQ(shutdown.next_reminder(), kNow + 3s);
  EXPECT_EQ(
      shutdown.remind("rank 0 on a", kNow + 3s),
      "waiting up to 37 s more (the scheduler) for rank 0 on a to exit; Ctrl-C kills at once");
  EXPECT_EQ(shutdown.next_reminder(), kNow + 33s);
  static_cast<void>(shutdown.remind("", kNow + 33s));
  EXPECT_FALSE(shutdown.next_reminder());
}

}  // namespace
}  // namespace hvdrun::launcher
