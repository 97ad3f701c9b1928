#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/stall/rank_history.h"

namespace hvdrun::launcher::stall {

/// Finds the ranks that keep the others waiting step after step, in a job that does make progress.
/// Each inspection is a sample of who waits for whom. A rank's score rises when it is awaited and
/// falls otherwise, so chance does not add up, and no single wait can raise it far. No I/O.
class SlowRanks {
 public:
  struct Finding {
    int rank = 0;
    Duration duration{};
    double share = 0;   ///< Of that time, how much the others have waited for it.
    std::string place;  ///< Where it has most often been meanwhile. May be empty.
  };

  /// A wait of `stall_time` is more likely a checkpoint or the like, and counts for less.
  SlowRanks(size_t ranks, Duration stall_time) : tallies_(ranks), stall_time_(stall_time) {}

  void observe(const Inspection& inspection, const std::vector<RankHistory>& histories,
               TimePoint now);

  /// The ranks that look slow so far, ascending.
  [[nodiscard]] std::vector<int> suspects() const;
  /// Empty until some rank has clearly been slow for the stall time. Then all suspects.
  [[nodiscard]] std::vector<Finding> findings(TimePoint now) const;

 private:
  /// Counted since the score was last 0.
  struct Tally {
    double score = 0;
    TimePoint since;
    int samples = 0;
    int times_awaited = 0;
    TimePoint wait_began;  ///< Tells one wait from the next.
    int samples_of_wait = 0;
    bool wait_is_long = false;
    std::map<std::string, int> places;
  };

  std::vector<Tally> tallies_;
  Duration stall_time_;
};

}  // namespace hvdrun::launcher::stall
