#pragma once

#include <chrono>
#include <exception>
#include <utility>

#include "base/error.h"
#include "contract/failure.h"

namespace hvdrun::runtime {

/// Inside the runtime, a Failure uses this job's rank numbers, and its `round` is not set.
using contract::Failure;

/// Extra time added to the timeout of a rank whose peer may itself be waiting for a third rank. The
/// rank nearest to the cause then times out first, and reports the real cause.
inline constexpr std::chrono::seconds kWaitForCause(2);

/// An error that carries a complete Failure.
class FailureError : public Error {
 public:
  explicit FailureError(Failure failure) : Error(failure.text), failure_(std::move(failure)) {}
  [[nodiscard]] const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

/// Converts an exception thrown on `rank` to a Failure. If the exception blames no peer, `rank` is
/// the culprit.
Failure cause_of(const std::exception& error, int rank);

}  // namespace hvdrun::runtime
