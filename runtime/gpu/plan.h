#pragma once

#include <algorithm>
#include <vector>

#include "runtime/gpu/item.h"
#include "runtime/gpu/schedule.h"

/// Turns a batch into kernel launches and calls of NCCL or RCCL. The calls depend only on what the
/// ranks agreed, so all ranks make the same calls.
namespace hvdrun::gpu {

/// The ranks of the communicator, and this rank's index among them.
struct Group {
  const runtime::Members& members;
  size_t self;

  [[nodiscard]] size_t size() const { return members.size(); }
};

/// A tensor of at least this size gets a collective of its own, without copies. For smaller
/// tensors, packing costs less than the latency of a separate collective.
inline constexpr size_t kAloneBytes = size_t{25} << 20;

/// A range of a tensor to pack, from `begin` to `end`, counted in the units of cut_into_packs().
struct Piece {
  const Item* item;
  size_t begin;
  size_t end;

  /// The number of the piece's units whose index is below `length`.
  [[nodiscard]] size_t count_within(size_t length) const {
    return std::clamp(length, begin, end) - begin;
  }
};
using Pack = std::vector<Piece>;

/// Distributes the tensors in `whole` over packs that each fit into one half of the fusion buffer,
/// splitting tensors where necessary. Each pack leaves room for `copies` padded copies of each of
/// its pieces. A unit has `unit_bytes` bytes.
std::vector<Pack> cut_into_packs(const Pack& whole, size_t unit_bytes, size_t copies);

/// If a batch among `ranks` ranks needs a feature that NCCL, RCCL and hvdrun's kernels lack,
/// returns the feature's name, such as "Adasum". Otherwise returns null.
const char* unsupported_feature(Items items, size_t ranks);

void plan_reductions(Items items, const Group& group, Schedule& schedule);
void plan_moves(Items items, const Group& group, Schedule& schedule);

}  // namespace hvdrun::gpu
