#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/protocol/snapshot.h"

namespace hvdrun::protocol {

/// The start-up hook puts a list of GroupCalls in this rendezvous scope, with its rank as the key.
inline constexpr char kCallsScope[] = "hvdrun_calls_1";

/// The collectives of one process group that one member's Flight Recorder holds.
struct GroupCalls {
  /// These three identify the group within an attempt, and are the same on all members. `world`
  /// stands for the call of init_process_group and for the back end.
  std::string world;
  std::string name;
  std::vector<int> ranks;  ///< Empty for all ranks.

  bool has_ended = false;  ///< The rank will make no more calls.
  /// The hook has seen every collective before `first` finish.
  bool is_unbroken = false;
  /// The distinct calls, without sequence numbers. Their shapes and types are those that must agree
  /// on all members, and are empty where members may differ.
  std::vector<Collective> calls;
  /// For each sequence number from `first` on, an index into `calls`, or -1 if none is recorded.
  int64_t first = 0;
  std::vector<int32_t> order;
  HVDRUN_WIRE_FIELDS(world, name, ranks, has_ended, is_unbroken, calls, first, order)
};

}  // namespace hvdrun::protocol
