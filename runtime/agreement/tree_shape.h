#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// The tree through which a large job agrees on the collectives of all its ranks. A rank's parent
/// is its own number with the lowest non-zero digit cleared, in base `radix`. So every subtree is a
/// range of consecutive ranks, and with 8 ranks on each host and a radix of 8, the lowest level of
/// the tree stays inside the hosts.
class TreeShape {
 public:
  /// Returns nullopt if `radix` is 0, or if the job is so small that rank 0 is faster without a
  /// tree.
  static std::optional<TreeShape> of(int size, int radix) {
    if (radix < 2 || size < int64_t{radix} * radix) return std::nullopt;
    return TreeShape(size, radix);
  }

  /// Rank 0 is its own parent.
  [[nodiscard]] int parent_of(int rank) const {
    const int64_t width = width_of(rank);
    return static_cast<int>(rank - rank % (width * radix_));
  }

  [[nodiscard]] Members children_of(int rank) const {
    Members children;
    const int subtree = subtree_size(rank);
    for (int64_t step = 1; step < subtree; step *= radix_) {
      for (int64_t offset = step; offset < std::min<int64_t>(subtree, step * radix_);
           offset += step)
        children.push_back(static_cast<int32_t>(rank + offset));
    }
    return children;
  }

  /// The number of ranks from `rank` to the last of its descendants.
  [[nodiscard]] int subtree_size(int rank) const {
    return static_cast<int>(std::min<int64_t>(width_of(rank), size_ - rank));
  }

 private:
  TreeShape(int size, int radix) : size_(size), radix_(radix) {}

  /// The size that the rank's subtree would have if the job did not end inside it.
  [[nodiscard]] int64_t width_of(int rank) const {
    int64_t width = 1;
    while (width < size_ && rank % (width * radix_) == 0) width *= radix_;
    return width;
  }

  int size_;
  int radix_;
};

}  // namespace hvdrun::runtime
