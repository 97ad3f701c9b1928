#pragma once

#include <cstdint>
#include <string>

#include "base/wire.h"

/// What hvdrun's own workers and the launcher tell each other in an elastic job. A round is the
/// time for which the ranks stay the same; they count from 1. The keys of kElasticScope are:
///
///     wait place/<worker>/<its last round>    an Assignment, once the next round begins
///     wait news/<round>/<RoundState>          RoundNews, once the round is past that state
///     wait finish/<worker>                    kAllFinished, or nothing if the round ends first
///     put  progress/<worker>                  Progress
namespace hvdrun::contract {

inline constexpr char kElasticScope[] = "hvdrun_elastic_1";
/// Holds a worker's number, which lasts for its life, unlike its rank.
inline constexpr char kWorkerVariable[] = "HVDRUN_WORKER_ID";
inline constexpr char kAllFinished[] = "finished";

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
  HVDRUN_WIRE_FIELDS(state, reason)
};

struct Progress {
  enum class Kind : uint8_t {
    kHoldsState,   ///< it has the job's state, and is training again
    kCommitted,    ///< the round has had a commit
    kError,        ///< a collective failed
    kUnreachable,  ///< it could not connect to the other ranks
  };
  Kind kind = Kind::kHoldsState;
  std::string text;
  HVDRUN_WIRE_FIELDS(kind, text)
};

}  // namespace hvdrun::contract
