#pragma once

#include <cstdint>
#include <string>

#include "base/wire.h"
#include "contract/variables.h"

namespace hvdrun::contract {

/// Each rank waits for this key of kStatusScope, which exists only for an instant, and then puts
/// its RankStatus under the same key as it would a Failure. It puts one unasked when it first calls
/// init, which is how the launcher knows that it has.
inline constexpr char kStatusQuestion[] = "question";

struct RankStatus {
  std::string question;  ///< the value that it answers
  int32_t rank = 0;
  std::string device;       ///< of its last GPU operation, or "CPU"
  uint64_t operations = 0;  ///< submitted since init
  double running_seconds = 0;
  double waited_seconds = 0;  ///< with operations pending and no transfer under way
  std::string waiting_in;     ///< empty if nothing is pending
  double waiting_seconds = 0;
  /// False during init and after shutdown, when only `waiting_in` and `waiting_seconds` are set.
  bool initialized = true;
  HVDRUN_WIRE_FIELDS(question, rank, device, operations, running_seconds, waited_seconds,
                     waiting_in, waiting_seconds, initialized)
};

}  // namespace hvdrun::contract
