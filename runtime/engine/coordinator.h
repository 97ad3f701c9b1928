#pragma once

#include <map>
#include <optional>

#include "runtime/agreement/matcher.h"
#include "runtime/diagnosis/hang_watch.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// The job's life as rank 0 runs it: rounds from init to shutdown, aborts and hangs. Messages and
/// the time go in and actions come out; it reads no clock and does no I/O. One thread at a time.
class Coordinator {
 public:
  Coordinator(const Roster& roster, CoordinatorOutput& output)
      : roster_(roster), output_(output), hellos_(roster.size()) {
    await_all();
  }

  /// For the rounds that start from now on.
  void configure(const Settings& settings) { settings_ = settings; }

  void receive(int rank, ToCoordinator message, TimePoint now);
  /// Ends the job on all ranks, unless it has ended already.
  void abort(const Failure& cause);
  /// At each heartbeat.
  void tick(TimePoint now);

 private:
  enum class State { kGathering, kRunning, kDraining, kAborted };

  void on(int rank, Hello& hello, TimePoint now);
  void on(int rank, Submit& submit, TimePoint now);
  void on(int rank, const BatchDone& done, TimePoint now);
  void on(int rank, const Step& step, TimePoint now);
  void on(int rank, const Abort& abort, TimePoint now);
  void on(int rank, Mail& mail, TimePoint now);
  void on(int rank, const Overdue& overdue, TimePoint now);
  void on(int rank, Report& report, TimePoint now);
  void end_round(State next);
  void await_all();
  [[nodiscard]] Failure blame_awaited(TimePoint now) const;
  void tell_all(const ToRank& message);

  const Roster& roster_;
  CoordinatorOutput& output_;
  Settings settings_;
  State state_ = State::kGathering;
  std::vector<Hello> hellos_;
  // The ranks that have yet to say hello or to drain, each with its last sign of life meanwhile.
  std::map<int, std::optional<TimePoint>> awaited_;
  std::optional<TimePoint> deadline_;  // The job fails if any rank is still awaited by then.
  std::optional<Matcher> matcher_;
  std::optional<HangWatch> watch_;
};

}  // namespace hvdrun::runtime
