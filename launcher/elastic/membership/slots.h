#pragma once

#include <optional>
#include <string>
#include <vector>

#include "discovery/plan/rank_plan.h"

namespace hvdrun::elastic {

/// A slot and the worker in it. The local rank selects the worker's GPU, so it never changes, even
/// if that leaves a gap in the host's local ranks.
struct Slot {
  std::string host;
  int local_rank = 0;
  std::optional<int> worker;
  bool holds_state = false;
  discovery::Placement place;
};

/// Sorts the slots by rank and fills in each `place`. Hosts keep the order in which they first
/// appear, except that rank 0 goes to a worker that holds the state, if there is any.
std::vector<Slot> assign_ranks(std::vector<Slot> slots);

}  // namespace hvdrun::elastic
