#pragma once

#include <cstdint>
#include <string>

#include "base/wire.h"
#include "contract/variables.h"

namespace hvdrun::contract {

/// Each rank waits on this key of kStatusScope. To ask for the ranks' status, the launcher answers
/// those waits without storing the key. Each rank then puts a RankStatus in kStatusScope, under the
/// same key that it uses for a Failure. A rank also puts a RankStatus when it first calls init,
/// which tells the launcher that init was called.
inline constexpr char kStatusQuestion[] = "question";

struct RankStatus {
  std::string question;  ///< The value of kStatusQuestion that this status answers.
  int32_t rank = 0;
  /// The device of the rank's last GPU operation, or "CPU".
  std::string device;
  /// The number of operations submitted since init.
  uint64_t operations = 0;
  double running_seconds = 0;
  /// The total time with operations pending and no transfer under way.
  double waited_seconds = 0;
  /// What the rank has been waiting in for `waiting_seconds`. Empty if nothing is pending.
  std::string waiting_in;
  double waiting_seconds = 0;
  /// False during init and after shutdown, when only `waiting_in` and `waiting_seconds` are set.
  bool initialized = true;
  HVDRUN_WIRE_FIELDS(question, rank, device, operations, running_seconds, waited_seconds,
                     waiting_in, waiting_seconds, initialized)
};

}  // namespace hvdrun::contract
