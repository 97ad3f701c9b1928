#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/wire.h"
#include "contract/variables.h"

namespace hvdrun::contract {

/// Why the ranks stopped communicating. It names ranks as they were launched or, in an elastic job,
/// as they were in `round`.
///
/// When a rank's runtime can no longer communicate, the rank puts a Failure in kFailureScope before
/// its program sees the error. So the launcher has the report before it learns of the rank's exit.
/// The key is the rank that it was launched as or, in an elastic job, its worker number.
struct Failure {
  enum class Kind : uint8_t {
    kUnknown,      ///< No rank can be named, as in a deadlock in which all take part.
    kError,        ///< The culprit's own runtime failed, say for lack of memory.
    kExiting,      ///< The culprit's process has ended, or is on its way out.
    kShutDown,     ///< The culprit's program called shutdown(), and may run on.
    kUnreachable,  ///< The network gave `witness` no answer from the culprits.
    kStalled,      ///< The culprits kept the others waiting past the stall limit.
    kRoundEnded,   ///< The launcher itself ended the elastic round.
  };

  Kind kind = Kind::kUnknown;
  std::vector<int32_t> culprits;
  int32_t witness = 0;  ///< The rank that noticed, which need not be the one that reports.
  int32_t round = 0;    ///< 0 in a job that is not elastic.
  std::string text;     ///< For people to read; nothing is decided from it.
  HVDRUN_WIRE_FIELDS(kind, culprits, witness, round, text)
};

}  // namespace hvdrun::contract
