#pragma once

#include <algorithm>
#include <exception>
#include <functional>

#include "base/clock.h"
#include "base/fd.h"

namespace hvdrun::runtime {

/// How long a step of start-up may wait. `interrupted` is asked about every 100 ms.
struct Patience {
  static constexpr int kPollMilliseconds = 100;

  TimePoint deadline = TimePoint::max();
  std::function<bool()> interrupted;

  [[nodiscard]] Patience at_most(Duration limit) const {
    return {std::min(deadline, Clock::now() + limit), interrupted};
  }
  /// False past the deadline. Throws Interrupted.
  [[nodiscard]] bool lasts() const;
  /// Waits for poll()'s `events`. False past the deadline. Throws Interrupted.
  [[nodiscard]] bool await(const Fd& socket, short events) const;
};

/// Not an Error, so that no retry swallows it.
struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "init was interrupted"; }
};

}  // namespace hvdrun::runtime
