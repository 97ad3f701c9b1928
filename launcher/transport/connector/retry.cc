#include "launcher/transport/connector/retry.h"

#include <algorithm>

namespace hvdrun::transport {

std::optional<Duration> retry_pause(Cause cause, const RetryState& state, double jitter) {
  constexpr int kTriesOfBusyServer = 16;
  const bool waiting = state.elapsed < state.wait_for_hosts;
  switch (cause) {
    case Cause::kNoStdin:
      return Duration{};
    case Cause::kDropped:
      if (!waiting && state.failures >= kTriesOfBusyServer) return std::nullopt;
      break;
    case Cause::kUnknownName:
    case Cause::kRefused:
    case Cause::kUnreachable:
    case Cause::kTimeout:
      if (!waiting) return std::nullopt;
      break;
    default:
      return std::nullopt;
  }
  const double ceiling = std::min(0.1 * (1 << std::clamp(state.failures - 1, 0, 5)), 2.0);
  return from_seconds(ceiling * (0.5 + jitter / 2));
}

}  // namespace hvdrun::transport
