#pragma once

#include <algorithm>
#include <exception>
#include <functional>

#include "base/clock.h"
#include "base/fd.h"

namespace hvdrun::runtime {

/// The deadline and the cancellation callback for a wait during start-up. `interrupted` is called
/// about every 100 ms.
struct WaitLimit {
  static constexpr int kPollMilliseconds = 100;

  TimePoint deadline = TimePoint::max();
  std::function<bool()> interrupted;

  [[nodiscard]] WaitLimit at_most(Duration limit) const {
    return {std::min(deadline, Clock::now() + limit), interrupted};
  }
  /// Returns false once the deadline has passed. Throws Interrupted if `interrupted` returns true.
  [[nodiscard]] bool lasts() const;
  /// Waits for the poll() `events` on the socket. Returns false if the deadline passes first.
  /// Throws Interrupted.
  [[nodiscard]] bool await(const Fd& socket, short events) const;
};

/// Does not derive from Error, so that retry loops do not catch it.
struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "init was interrupted"; }
};

}  // namespace hvdrun::runtime
