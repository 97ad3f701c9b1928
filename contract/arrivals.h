#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/wire.h"

/// Lets a rank that waits in init ask the launcher which ranks have not arrived. The ranks that
/// initialise together form a meeting, which has its own rendezvous scope. On arrival, each rank
/// puts a key named for its rank in that scope. No key in kArrivalsScope may contain '/': Horovod's
/// launcher answers 404 to these requests, but would fail on such a key.
namespace hvdrun::contract {

/// A get of "<meeting's scope>:<n>" in this scope returns an ArrivalList. `n` is the number of
/// stall warnings that have become due on the asking rank.
inline constexpr char kArrivalsScope[] = "hvdrun_roll_call_2";

/// A get of "<meeting's scope>:<rank>:<token>" in kArrivalsScope registers a rank's arrival in one
/// round trip. It stores the token under the rank's key unless that key already has a value, and
/// returns the key's value.

/// A get of this key in kArrivalsScope returns each rank's host name, as a vector of strings.
inline constexpr char kHostsKey[] = "hosts";

struct ArrivalList {
  /// The ranks that have arrived, ascending, in the meeting's numbering.
  std::vector<int32_t> present;
  /// Whether the asking rank should print the stall warning. It is true only for the first rank to
  /// ask with each `n` above 0, so that each warning appears once.
  bool gives_warning = false;
  HVDRUN_WIRE_FIELDS(present, gives_warning)
};

}  // namespace hvdrun::contract
