#pragma once

#include <algorithm>
#include <vector>

#include "runtime/gpu/item.h"
#include "runtime/gpu/schedule.h"

/// Turns a batch into kernels and calls of NCCL or RCCL. Which calls are made depends only on what
/// the ranks agreed, so all make the same ones.
namespace hvdrun::gpu {

/// The ranks of the communicator, and this rank's index among them.
struct Group {
  const runtime::Members& members;
  size_t self;

  [[nodiscard]] size_t size() const { return members.size(); }
};

/// A tensor this large goes on its own, without copies. Packing smaller ones costs less than the
/// latency of a collective each.
inline constexpr size_t kAloneBytes = size_t{25} << 20;

/// Part of a tensor that is packed: the units from `begin` to `end`.
struct Piece {
  const Item* item;
  size_t begin;
  size_t end;

  /// How many of them lie below `length`.
  [[nodiscard]] size_t count_within(size_t length) const {
    return std::clamp(length, begin, end) - begin;
  }
};
using Pack = std::vector<Piece>;

/// Shares whole tensors out among packs that each fit into the fusion buffer, and cuts them where
/// they must be. A pack holds `copies` pieces of each, padded, with units of `unit_bytes`.
std::vector<Pack> cut_into_packs(const Pack& whole, size_t unit_bytes, size_t copies);

/// What a batch among `ranks` needs that the libraries and our kernels lack, such as "Adasum", or
/// null.
const char* beyond_library(Items items, size_t ranks);

void plan_reductions(Items items, const Group& group, Schedule& schedule);
void plan_moves(Items items, const Group& group, Schedule& schedule);

}  // namespace hvdrun::gpu
