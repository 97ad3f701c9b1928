#include "runtime/control/fiber.h"

#include <gtest/gtest.h>

#include <stdexcept>

#include "base/thread.h"

namespace hvdrun::runtime {
namespace {

bool blocks_sigint() {
  sigset_t mask;
  ::pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return ::sigismember(&mask, SIGINT) == 1;
}

TEST(Fiber, AnotherThreadFinishesWhatHasPausedAndKeepsItsOwnSignalMask) {
  std::vector<bool> blocked;
  std::string caught;
  Fiber fiber([&] {
    try {
      blocked.push_back(blocks_sigint());
      Fiber::pause_if_late();
      blocked.push_back(blocks_sigint());
      throw std::runtime_error("after the move");
    } catch (const std::exception& error) {
      caught = error.what();
    }
  });
  for (int use = 0; use < 3; ++use) {
    blocked.clear();
    EXPECT_FALSE(fiber.run(Clock::now()));
    start_thread("other", [&] { EXPECT_TRUE(fiber.run(TimePoint::max())); }).join();
    EXPECT_EQ(blocked, (std::vector{false, true}));
    EXPECT_EQ(std::exchange(caught, ""), "after the move");
  }
}

TEST(Fiber, AWaitThatCannotPauseIsLeftToACallerWithoutADeadline) {
  Fiber fiber([] {
    Fiber::pause_if_late();
    Fiber::pause_until_patient();
  });
  const TimePoint far = Clock::now() + std::chrono::hours(1);
  EXPECT_FALSE(fiber.run(far));
  EXPECT_FALSE(fiber.run(far));
  EXPECT_EQ(Fiber::deadline(), TimePoint::max());
  EXPECT_TRUE(fiber.run(TimePoint::max()));
}

}  // namespace
}  // namespace hvdrun::runtime
