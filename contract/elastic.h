#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "base/wire.h"
#include "contract/variables.h"

/// The messages between the launcher and the workers of an elastic job that use hvdrun's runtime.
/// They are rendezvous requests in kElasticScope, and each kind of key is a route. A round is a
/// period in which the ranks stay the same; rounds are numbered from 1.
namespace hvdrun::contract {

struct Assignment {
  int32_t round = 0;  ///< 0 means that the job continues without this worker.
  int32_t rank = 0;
  int32_t size = 0;
  int32_t local_rank = 0;
  int32_t local_size = 0;
  int32_t cross_rank = 0;
  int32_t cross_size = 0;
  /// The address at which the other workers reach this worker's host. If it is empty, the worker
  /// keeps HVDRUN_ADDRESS.
  std::string address;
  HVDRUN_WIRE_FIELDS(round, rank, size, local_rank, local_size, cross_rank, cross_size, address)
};

enum class RoundState : uint8_t {
  kRunning,
  kChanging,  ///< The round will end at the next commit.
  kOver,
};

struct RoundNews {
  RoundState state = RoundState::kRunning;
  std::string reason;
  /// The round ended only because a worker finished early, so the other workers' operations are not
  /// interrupted.
  bool ranks_go_on = false;
  HVDRUN_WIRE_FIELDS(state, reason, ranks_go_on)
};

/// What a worker reports to the launcher during a round. Errors are reported as a Failure instead.
struct Progress {
  enum class Kind : uint8_t {
    kHoldsState,  ///< The worker has the job's state, and is training again.
    kCommitted,   ///< There has been a commit in this round.
  };
  Kind kind = Kind::kHoldsState;
  HVDRUN_WIRE_FIELDS(kind)
};

/// A wait on this route returns an Assignment once the round after `last_round` begins.
struct PlaceRoute {
  int32_t worker = 0;
  int32_t last_round = 0;  ///< 0 for a new worker
};

/// A wait on this route returns RoundNews once the state of `round` differs from `known`.
struct NewsRoute {
  int32_t round = 0;
  RoundState known = RoundState::kRunning;
};

/// A wait on this route says that the worker has finished. It returns kAllFinished once all workers
/// have, or an empty reply if the round ends first.
struct FinishRoute {
  int32_t worker = 0;
};
inline constexpr char kAllFinished[] = "finished";

/// A worker puts a Progress on this route.
struct ProgressRoute {
  int32_t worker = 0;
};

using ElasticRoute = std::variant<PlaceRoute, NewsRoute, FinishRoute, ProgressRoute>;

/// The route's key in kElasticScope, such as "place/3/1".
std::string key_of(const ElasticRoute& route);
/// The inverse of key_of(). Throws Error for any other key.
ElasticRoute parse_route(std::string_view key);

}  // namespace hvdrun::contract
