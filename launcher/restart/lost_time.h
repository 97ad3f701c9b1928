#pragma once

#include <string>
#include <vector>

#include "base/clock.h"

namespace hvdrun::launcher {

/// The time between one attempt's failure and the start of the next one's ranks.
struct Downtime {
  /// The first line of the failure block. Empty for a change of size.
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

/// The block that says how much of a job's time its restarts took, and for what. There must be at
/// least one.
std::string describe_lost_time(const std::vector<Downtime>& downtimes, Duration whole_job);

}  // namespace hvdrun::launcher
