#pragma once

#include <chrono>
#include <exception>
#include <utility>

#include "base/error.h"
#include "contract/failure.h"

namespace hvdrun::runtime {

/// Inside the runtime a Failure names the ranks of this job, and its `round` is not set.
using contract::Failure;

/// A rank that waits for another, which may itself be waiting for a third, waits this much longer.
/// So the rank that is nearest to the cause gives up first, and names it.
inline constexpr std::chrono::seconds kWaitForCause(2);

/// An error whose cause is known in full.
class FailureError : public Error {
 public:
  explicit FailureError(Failure failure) : Error(failure.text), failure_(std::move(failure)) {}
  [[nodiscard]] const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

/// The cause of an error that `rank` has met. An error that blames no peer is the rank's own.
Failure cause_of(const std::exception& error, int rank);

}  // namespace hvdrun::runtime
