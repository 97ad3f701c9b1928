#include "launcher/elastic/membership/slots.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace hvdrun::elastic {

std::vector<Slot> assign_ranks(std::vector<Slot> slots) {
  std::map<std::string, int> positions;
  std::optional<int> source;
  if (const auto holder = std::ranges::find_if(slots, &Slot::holds_state); holder != slots.end()) {
    positions[holder->host] = 0;
    source = holder->worker;
  }
  for (const Slot& slot : slots) positions.emplace(slot.host, positions.size());
  std::ranges::sort(slots, {}, [&](const Slot& slot) {
    return std::tuple(positions.at(slot.host), !slot.holds_state || slot.worker != source,
                      slot.local_rank);
  });

  discovery::RankPlan plan;
  for (const Slot& slot : slots) {
    plan.push_back({.host = positions.at(slot.host), .local_rank = slot.local_rank});
  }
  for (const discovery::Placement& place : discovery::number_ranks(std::move(plan))) {
    slots[place.rank].place = place;
  }
  return slots;
}

}  // namespace hvdrun::elastic
