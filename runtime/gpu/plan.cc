#include "runtime/gpu/plan.h"

namespace hvdrun::gpu {

std::vector<Pack> cut_into_packs(const Pack& whole, size_t unit_bytes, size_t copies) {
  // Everything is counted in runs of 16 units, which need no padding and keep a tensor's alignment.
  constexpr size_t kRun = 16;
  const size_t capacity = Schedule::kMostScratchBytes / (copies * unit_bytes * kRun);
  std::vector<Pack> packs;
  size_t room = 0;
  for (Piece rest : whole) {
    while (rest.begin < rest.end) {
      if (room == 0) {
        packs.emplace_back();
        room = capacity;
      }
      const size_t count = std::min(rest.end - rest.begin, room * kRun);
      packs.back().push_back({rest.item, rest.begin, rest.begin + count});
      rest.begin += count;
      room -= (count + kRun - 1) / kRun;
    }
  }
  return packs;
}

}  // namespace hvdrun::gpu
