#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace hvdrun::launcher {

/// The time from an attempt's failure to the start of the next attempt's ranks, by step.
struct Downtime {
  /// The first line of the failure report. Empty for a resize.
  std::string cause;
  Duration noticing{};
  Duration stopping{};
  Duration pausing{};
  Duration waiting_for_hosts{};
  Duration checking_health{};
  Duration starting{};

  [[nodiscard]] Duration total() const {
    return noticing + stopping + pausing + waiting_for_hosts + checking_health + starting;
  }
};

/// A report of how much of a job's time its restarts took, and why. `downtimes` must not be empty.
std::string describe_lost_time(const std::vector<Downtime>& downtimes, Duration whole_job);

}  // namespace hvdrun::launcher
