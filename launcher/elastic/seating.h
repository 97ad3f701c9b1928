#pragma once

#include <string>
#include <vector>

#include "discovery/plan/rank_plan.h"

namespace hvdrun::elastic {

/// A worker and its slot. The local rank names its GPU, so it never changes, even if that leaves a
/// gap on its host.
struct Seat {
  std::string host;
  int local_rank = 0;
  int worker = -1;  ///< -1 while the slot is empty.
  bool holds_state = false;
  discovery::Placement place;
};

/// Sorts the seats by rank and fills in their places. Hosts keep the order of their first mention,
/// except that rank 0 is a worker that holds the state, if any does.
std::vector<Seat> assign_ranks(std::vector<Seat> seats);

}  // namespace hvdrun::elastic
