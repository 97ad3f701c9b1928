#pragma once

#include <cstdint>
#include <vector>

#include "runtime/ops/types.h"

/// How the collective algorithms divide their work.
namespace hvdrun::runtime {

/// Between hosts, tensors are reduced in segments of this size. A segment is large enough to
/// amortise two round trips, and bounds the memory for received operands.
inline constexpr size_t kNetworkSegmentBytes = size_t{16} << 20;

/// Splits `count` evenly among the first `owners` of `members` ranks. The other ranks get 0.
inline std::vector<int64_t> shares(size_t count, size_t owners, size_t members) {
  std::vector<int64_t> counts(members);
  for (size_t i = 0; i < owners; ++i) counts[i] = static_cast<int64_t>(share_of(count, owners, i));
  return counts;
}

/// Visits the other members' indices, starting after `self`, so that the ranks do not all begin
/// with the same peer.
template <typename Visit>
void for_others(size_t members, size_t self, Visit visit) {
  for (size_t step = 1; step < members; ++step) visit((self + step) % members);
}

}  // namespace hvdrun::runtime
