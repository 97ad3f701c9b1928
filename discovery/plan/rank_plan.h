#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"

namespace hvdrun::discovery {

struct HostSlots {
  std::string name;
  int slots = 0;
};

/// Where one rank runs.
struct Placement {
  /// An index into the list of hosts that the plan was made for.
  int host = 0;
  int rank = 0;
  int size = 0;
  int local_rank = 0;
  int local_size = 0;
  /// The host's position among the hosts that have this local rank, and the number of such hosts.
  int cross_rank = 0;
  int cross_size = 0;

  bool operator==(const Placement&) const = default;
  HVDRUN_WIRE_FIELDS(host, rank, size, local_rank, local_size, cross_rank, cross_size)
};

/// Indexed by rank.
using RankPlan = std::vector<Placement>;

inline constexpr int kMaxRanks = 1 << 20;

/// Takes placements in rank order that have only a host and a local rank, and fills in the rest.
RankPlan number_ranks(RankPlan plan);

/// Assigns ranks as Horovod does, filling each host's slots in order until there are `num_proc`
/// ranks, or filling every slot if `num_proc` is unset. Later hosts may get no rank. Throws
/// InputError if there are too few slots; `source` says where the hosts came from, such as
/// "hosts.txt" or "-H".
RankPlan plan_ranks(const std::vector<HostSlots>& hosts, std::optional<int> num_proc,
                    std::string_view source);

}  // namespace hvdrun::discovery
