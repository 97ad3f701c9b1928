#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/wire.h"
#include "contract/variables.h"

namespace hvdrun::contract {

/// Why the ranks stopped communicating. Ranks are numbered as they were at launch or, in an elastic
/// job, as they were in `round`.
///
/// When a rank's runtime can no longer communicate, the rank puts a Failure in kFailureScope before
/// its program sees the error, so the launcher has the report before it learns of the rank's exit.
/// The key is the reporter's rank at launch or, in an elastic job, its worker number.
struct Failure {
  enum class Kind : uint8_t {
    kUnknown,      ///< No rank can be named, as in a deadlock in which all take part.
    kError,        ///< The culprit's own runtime failed, for example for lack of memory.
    kExiting,      ///< The culprit's process has exited or is exiting.
    kShutDown,     ///< The culprit's program called shutdown(), and may still be running.
    kUnreachable,  ///< `witness` got no answer from the culprits over the network.
    kStalled,      ///< The culprits kept the others waiting past the stall limit.
    kRoundEnded,   ///< The launcher itself ended the elastic round.
  };

  Kind kind = Kind::kUnknown;
  std::vector<int32_t> culprits;
  int32_t witness = 0;  ///< The rank that noticed the failure; not always the reporter.
  int32_t round = 0;    ///< 0 in a job that is not elastic.
  std::string text;     ///< For display only; no code depends on it.
  HVDRUN_WIRE_FIELDS(kind, culprits, witness, round, text)
};

}  // namespace hvdrun::contract
