#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "runtime/ops/failure.h"

namespace hvdrun::runtime {

/// Sends the launcher the first failure that follows one init, and no other, unless the program
/// gets over it. Thread-safe. Its calls
/// block until that report has been delivered or given up, so make them without the engine's lock.
class FailureReporter {
 public:
  /// An empty value withdraws the report.
  using Send = std::function<void(std::optional<Failure>)>;

  /// Without `send`, nobody is told.
  explicit FailureReporter(Send send = nullptr) : send_(std::move(send)) {}

  /// Does nothing in a forked child, and does not throw if the launcher cannot be reached.
  void report(const Failure& failure);

  /// For a peer that hangs or is cut off in an elastic job. The launcher has to act on that even if
  /// this rank has reported another failure already.
  void report_urgently(const Failure& failure);

  /// Reports the failure for which one of the program's calls is about to give HVDRUN_ABORTED.
  void before_call_aborts(const Failure& failure) {
    call_aborted_ = true;
    report(failure);
  }
  /// The same for a call that needed a rank which has left. The job goes on after that.
  void before_call_meets_departure(const Failure& departure);
  /// A later operation has succeeded, so the departure is not what this rank will fail of.
  void withdraw_departure();
  [[nodiscard]] bool call_aborted() const { return call_aborted_; }

  /// After a later init has succeeded. A failure that the program has got over causes nothing more.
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
