#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/stall/rank_history.h"

namespace hvdrun::launcher::stall {

/// Finds the ranks that keep the others waiting step after step, in a job that does make progress.
/// Each inspection is a sample of which ranks wait for which. A rank's score rises when others wait
/// for it and falls otherwise, so random delays do not accumulate, and no single wait can raise the
/// score far. No I/O.
class SlowRanks {
 public:
  struct Finding {
    int rank = 0;
    Duration duration{};
    double share = 0;   ///< The fraction of `duration` that other ranks spent waiting for it.
    std::string place;  ///< The code location at which it was seen most often. May be empty.
  };

  /// A wait that lasts `stall_time` or longer is probably a checkpoint or similar, and counts less.
  SlowRanks(size_t ranks, Duration stall_time) : tallies_(ranks), stall_time_(stall_time) {}

  void observe(const Inspection& inspection, const std::vector<RankHistory>& histories,
               TimePoint now);

  /// The ranks that look slow so far, ascending.
  [[nodiscard]] std::vector<int> suspects() const;
  /// Empty until some rank has clearly been slow for `stall_time`. Then a finding for each suspect.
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
