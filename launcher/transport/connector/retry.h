#pragma once

#include <optional>

#include "base/clock.h"
#include "launcher/protocol/connect_failure.h"

namespace hvdrun::transport {

struct RetryState {
  int failures = 0;    ///< Including the latest.
  Duration elapsed{};  ///< Since the host was first asked for.
  Duration wait_for_hosts{};
};

/// The pause before the next attempt, or nothing to give up. `jitter` is random in [0, 1).
/// A verdict on keys is final, and a busy sshd always gets several tries. A host that is absent is
/// tried again only while the user asked to wait.
std::optional<Duration> retry_pause(Cause cause, const RetryState& state, double jitter);

}  // namespace hvdrun::transport
