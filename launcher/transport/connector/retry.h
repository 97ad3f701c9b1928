#pragma once

#include <optional>

#include "base/clock.h"
#include "launcher/protocol/connect_failure.h"

namespace hvdrun::transport {

struct RetryState {
  int failures = 0;    ///< Failed attempts, including the latest.
  Duration elapsed{};  ///< Since the first attempt was requested.
  Duration wait_for_hosts{};
};

/// Returns the pause before the next attempt, or nullopt to give up. `jitter` is random in [0, 1).
/// Failures over user or host keys are never retried, and a busy sshd always gets several tries. An
/// unknown or unreachable host is retried only until `wait_for_hosts` has elapsed.
std::optional<Duration> retry_pause(Cause cause, const RetryState& state, double jitter);

}  // namespace hvdrun::transport
