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

/// Where a rank stands on its host, and among the ranks with its local rank.
struct Position {
  int local_rank = 0;
  int local_size = 1;
  int cross_rank = 0;
  int cross_size = 1;
};

/// Which rank runs on which host.
struct Roster {
  std::vector<std::string> host_names;
  std::vector<int32_t> host_of;  ///< by rank, an index into host_names
  HVDRUN_WIRE_FIELDS(host_names, host_of)

  [[nodiscard]] int size() const { return static_cast<int>(host_of.size()); }
  [[nodiscard]] Members everyone() const;
  [[nodiscard]] Members neighbours_of(int rank) const;  ///< itself included
  [[nodiscard]] Position position_of(int rank) const;
  [[nodiscard]] bool is_homogeneous() const;

  /// "rank 2 on node1", or "ranks 0-3, 6 on node1, node2". Short however many there are.
  [[nodiscard]] std::string describe(const Members& ranks) const;
};

/// "0-3, 6", cut short when long.
std::string ranks_text(const Members& ranks);

}  // namespace hvdrun::runtime
