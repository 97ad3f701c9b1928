#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "base/wire.h"
#include "contract/variables.h"

/// What hvdrun's own workers and the launcher tell each other in an elastic job, in kElasticScope.
/// A round is the time for which the ranks stay the same; they count from 1.
namespace hvdrun::contract {

struct Assignment {
  int32_t round = 0;  ///< 0: the job goes on without this worker
  int32_t rank = 0;
  int32_t size = 0;
  int32_t local_rank = 0;
  int32_t local_size = 0;
  int32_t cross_rank = 0;
  int32_t cross_size = 0;
  std::string address;  ///< at which the others reach its host; empty to keep HVDRUN_ADDRESS
  HVDRUN_WIRE_FIELDS(round, rank, size, local_rank, local_size, cross_rank, cross_size, address)
};

enum class RoundState : uint8_t {
  kRunning,
  kChanging,  ///< it is to end at the next commit
  kOver,
};

struct RoundNews {
  RoundState state = RoundState::kRunning;
  std::string reason;
  /// A worker has only finished early, so the others' operations are not interrupted.
  bool ranks_go_on = false;
  HVDRUN_WIRE_FIELDS(state, reason, ranks_go_on)
};

/// A worker that leaves a round for an error says so with a Failure instead.
struct Progress {
  enum class Kind : uint8_t {
    kHoldsState,  ///< it has the job's state, and is training again
    kCommitted,   ///< the round has had a commit
  };
  Kind kind = Kind::kHoldsState;
  HVDRUN_WIRE_FIELDS(kind)
};

/// A wait that gets an Assignment once the round after `last_round` begins.
struct PlaceRoute {
  int32_t worker = 0;
  int32_t last_round = 0;  ///< 0 for a new worker
};

/// A wait that gets RoundNews once the round has left the state that the worker knows.
struct NewsRoute {
  int32_t round = 0;
  RoundState known = RoundState::kRunning;
};

/// A wait that gets kAllFinished, or an empty reply if the round ends first.
struct FinishRoute {
  int32_t worker = 0;
};
inline constexpr char kAllFinished[] = "finished";

/// A put of Progress.
struct ProgressRoute {
  int32_t worker = 0;
};

using ElasticRoute = std::variant<PlaceRoute, NewsRoute, FinishRoute, ProgressRoute>;

/// The route's key in kElasticScope, such as "place/3/1".
std::string key_of(const ElasticRoute& route);
/// Throws Error if the key is not one that key_of() makes.
ElasticRoute parse_route(std::string_view key);

}  // namespace hvdrun::contract
