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
  std::map<std::string, int> on_host;
  std::map<int, int> with_local_rank;
  for (const Slot& slot : slots) {
    positions.emplace(slot.host, positions.size());
    ++on_host[slot.host];
    ++with_local_rank[slot.local_rank];
  }
  std::ranges::sort(slots, {}, [&](const Slot& slot) {
    return std::tuple(positions.at(slot.host), !slot.holds_state || slot.worker != source,
                      slot.local_rank);
  });

  std::map<int, int> seen;
  int rank = 0;
  for (Slot& slot : slots) {
    slot.place = {.host = positions.at(slot.host),
                  .rank = rank++,
                  .size = static_cast<int>(slots.size()),
                  .local_rank = slot.local_rank,
                  .local_size = on_host.at(slot.host),
                  .cross_rank = seen[slot.local_rank]++,
                  .cross_size = with_local_rank.at(slot.local_rank)};
  }
  return slots;
}

}  // namespace hvdrun::elastic
