#pragma once

#include <optional>
#include <string>
#include <vector>

#include "discovery/plan/rank_plan.h"
#include "launcher/spec/job_spec.h"

/// Which hosts run an attempt, in which order, and with how many ranks each. No I/O.
namespace hvdrun::launcher {

/// The hosts of an attempt in the order of their ranks. Every slot gets a rank.
using Lineup = std::vector<discovery::HostSlots>;

/// The size that the user asked for. With both fields, the ranks are spread evenly over the hosts.
struct Demand {
  std::optional<int> ranks;
  std::optional<HostCount> hosts;

  /// Whether `lineup` is large enough for the job to run.
  [[nodiscard]] bool is_met_by(const Lineup& lineup) const;
  /// Whether `lineup` meets the demand, and the job has no use for another host.
  [[nodiscard]] bool is_filled_by(const Lineup& lineup) const;
};

struct Candidate {
  std::string name;
  int slots = 0;
  /// The host failed recently, so a candidate that did not may replace it.
  bool doubtful = false;
};

/// The best lineup from `candidates`, which come in order of preference. It may fall short of the
/// demand. Hosts of `previous` keep their ranks where possible: a host that has gone is replaced by
/// a new host, or by the last host of the lineup if there is no new one.
Lineup fill_lineup(const Demand& demand, const Lineup& previous, std::vector<Candidate> candidates);

/// Swaps `name` with another host of the lineup, preferably one with the same number of ranks.
void move_host(Lineup& lineup, const std::string& name);

int rank_count(const Lineup& lineup);
bool has_host(const Lineup& lineup, const std::string& name);

}  // namespace hvdrun::launcher
