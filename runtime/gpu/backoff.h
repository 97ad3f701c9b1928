#pragma once

#include <thread>

#include "base/clock.h"

namespace hvdrun::gpu {

/// Pauses between polls of a GPU event or of NCCL, neither of which has a wait that can be
/// cancelled. The GPU is idle from the end of the awaited work until the next poll, so the pauses
/// stay short until the wait is so long that a longer pause adds little.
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
