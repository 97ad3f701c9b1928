#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/ops/failure.h"

namespace hvdrun::runtime {

/// Reports to the launcher the first failure after one init. Later failures are not reported,
/// unless the program has recovered from the first. Thread-safe. The methods block until the report
/// has been delivered or has timed out, so call them without the engine's lock.
class FailureReporter {
 public:
  /// An empty value withdraws the report.
  using Send = std::function<void(std::optional<Failure>)>;

  /// If `send` is null, nothing is reported.
  explicit FailureReporter(Send send = nullptr) : send_(std::move(send)) {}

  /// Does nothing in a forked child, and does not throw if the launcher cannot be reached.
  void report(const Failure& failure);

  /// Reports a peer that hangs or is unreachable in an elastic job, even if this rank has already
  /// reported another failure. The launcher must act on such a peer.
  void report_urgently(const Failure& failure);

  /// Reports the failure for which an API call is about to return HVDRUN_ABORTED.
  void before_call_aborts(const Failure& failure) {
    call_aborted_ = true;
    report(failure);
  }
  /// Like before_call_aborts(), for a call that needed a rank which has left. The job continues
  /// after such a failure.
  void before_call_meets_departure(const Failure& departure);
  /// Withdraws a reported departure. Call when a later operation has succeeded, which shows that
  /// this rank has recovered from the departure.
  void withdraw_departure();
  [[nodiscard]] bool call_aborted() const { return call_aborted_; }

  /// Withdraws any report, and suppresses later ones. Call after a later init has succeeded, which
  /// shows that the program has recovered.
  void withdraw();

 private:
  enum class State { kNothing, kDeparture, kFinal, kWithdrawn };

  void send(std::optional<Failure> failure) const;

  const Send send_;
  const pid_t owner_ = ::getpid();
  std::mutex mutex_;
  State state_ = State::kNothing;
  std::atomic<bool> call_aborted_ = false;
};

}  // namespace hvdrun::runtime
