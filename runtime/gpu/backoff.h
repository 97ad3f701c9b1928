#pragma once

#include <thread>

#include "base/clock.h"

namespace hvdrun::gpu {

/// Pauses between polls of an event or of NCCL, neither of which has a wait that can be cancelled.
/// The GPU idles from the end of such a wait until the host notices, so the pauses stay short until
/// the wait is so long that they no longer matter.
class Backoff {
 public:
  [[nodiscard]] Duration elapsed() const { return Clock::now() - start_; }

  void pause() const {
    using namespace std::chrono_literals;
    const Duration so_far = elapsed();
    if (so_far < 2ms) return std::this_thread::yield();
    std::this_thread::sleep_for(so_far < 1s ? 30us : 2000us);
  }

 private:
  TimePoint start_ = Clock::now();
};

}  // namespace hvdrun::gpu
