#pragma once

#include <sched.h>

#include "base/clock.h"

namespace hvdrun::runtime {

/// Paces a polling loop. Waking a sleeping thread costs tens of microseconds, so a wait first
/// polls; but it soon yields between polls, as the rank it waits for may need this very core.
class Spin {
 public:
  /// Pauses briefly. False once it is time to sleep instead.
  bool pause() {
    if (++rounds_ < kRoundsBeforeYield) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
      return true;
    }
    if (rounds_ == kRoundsBeforeYield) sleep_at_ = Clock::now() + kWaitLimit;
    ::sched_yield();
    return Clock::now() < sleep_at_;
  }

  void restart() { rounds_ = 0; }

 private:
  static constexpr int64_t kRoundsBeforeYield = 32;
  static constexpr Duration kWaitLimit = std::chrono::microseconds(500);

  int64_t rounds_ = 0;
  TimePoint sleep_at_;
};

}  // namespace hvdrun::runtime
