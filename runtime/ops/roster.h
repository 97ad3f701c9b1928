#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/wire.h"

namespace hvdrun::runtime {

/// Ranks of the whole job, ascending.
using Members = std::vector<int32_t>;

/// The position of `rank` among `members`, or -1.
int index_in(const Members& members, int rank);

/// A rank's position on its host (local), and among the ranks that have its local rank (cross).
struct Position {
  int local_rank = 0;
  int local_size = 1;
  int cross_rank = 0;
  int cross_size = 1;
};

/// Which rank runs on which host.
struct Roster {
  std::vector<std::string> host_names;
  std::vector<int32_t> host_of;  ///< For each rank, an index into `host_names`.
  HVDRUN_WIRE_FIELDS(host_names, host_of)

  [[nodiscard]] int size() const { return static_cast<int>(host_of.size()); }
  [[nodiscard]] Members everyone() const;
  [[nodiscard]] Members neighbours_of(int rank) const;  ///< The ranks on its host, and itself.
  [[nodiscard]] Position position_of(int rank) const;
  [[nodiscard]] bool is_homogeneous() const;

  /// Returns text such as "rank 2 on node1" or "ranks 0-3, 6 on node1, node2". Long lists are
  /// truncated.
  [[nodiscard]] std::string describe(const Members& ranks) const;
};

/// Returns text such as "0-3, 6". A long list is truncated.
std::string ranks_text(const Members& ranks);

}  // namespace hvdrun::runtime
