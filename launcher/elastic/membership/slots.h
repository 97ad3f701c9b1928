#pragma once

#include <optional>
#include <string>
#include <vector>

#include "discovery/plan/rank_plan.h"

namespace hvdrun::elastic {

/// A slot and the worker in it. The local rank names its GPU, so it never changes, even if that
/// leaves a gap on its host.
struct Slot {
  std::string host;
  int local_rank = 0;
  std::optional<int> worker;
  bool holds_state = false;
  discovery::Placement place;
};

/// Sorts the slots by rank and fills in their places. Hosts keep the order of their first mention,
/// except that rank 0 is a worker that holds the state, if any does.
std::vector<Slot> assign_ranks(std::vector<Slot> slots);

}  // namespace hvdrun::elastic
