#include "runtime/diagnosis/failure_reporter.h"

#include "base/log.h"

namespace hvdrun::runtime {

void FailureReporter::report(const Failure& failure) {
  if (!send_ || ::getpid() != owner_) return;
  const std::lock_guard lock(mutex_);
  // A departure can cause other failures, but not a stall or an unreachable host.
  const bool is_unrelated =
      failure.kind == Failure::Kind::kStalled || failure.kind == Failure::Kind::kUnreachable;
  if (state_ != State::kNothing && !(state_ == State::kDeparture && is_unrelated)) return;
  state_ = State::kFinal;
  send(failure);
}

void FailureReporter::report_urgently(const Failure& failure) {
  if (!send_ || ::getpid() != owner_) return;
  const std::lock_guard lock(mutex_);
  state_ = State::kFinal;
  send(failure);
}

void FailureReporter::before_call_meets_departure(const Failure& departure) {
  call_aborted_ = true;
  if (!send_ || ::getpid() != owner_) return;
  const std::lock_guard lock(mutex_);
  if (state_ != State::kNothing) return;
  state_ = State::kDeparture;
  send(departure);
}

void FailureReporter::withdraw_departure() {
  if (::getpid() != owner_) return;
  const std::lock_guard lock(mutex_);
  if (state_ != State::kDeparture) return;
  state_ = State::kNothing;
  send(std::nullopt);
}

void FailureReporter::withdraw() {
  const std::lock_guard lock(mutex_);
  // An old handle may still be read, and must report nothing then.
  const State before = std::exchange(state_, State::kWithdrawn);
  if (before == State::kDeparture || before == State::kFinal) send(std::nullopt);
}

void FailureReporter::send(std::optional<Failure> failure) const {
  try {
    send_(std::move(failure));
  } catch (const Error& error) {
    log(LogLevel::kDebug, "cannot tell the launcher about a failure: {}", error.what());
  }
}

}  // namespace hvdrun::runtime
