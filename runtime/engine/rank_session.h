#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <variant>

#include "runtime/diagnosis/failure_reporter.h"
#include "runtime/engine/ledger.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Where a rank's actions go.
class RankOutput {
 public:
  virtual ~RankOutput() = default;

  /// On rank 0 the answer can reach RankSession::receive() before this returns.
  virtual void send(ToCoordinator message) = 0;
  /// Makes the current transfer, and every later one, fail soon.
  virtual void abort_transfers(const std::string& reason) = 0;
  /// Writes the rank's last operations to a file. Gives its path, or "" if there is none.
  virtual std::string save_record(const std::string& reason) = 0;
  virtual void warn(const std::string& text) = 0;
  /// Whether the kernel of rank 0's host takes what we send.
  virtual bool coordinator_host_answers() = 0;
};

/// The state of one rank, over all its rounds. The program's calls, the coordinator's messages and
/// the time go in. Messages come out, and steps for the owner to run in order. Reads no clock and
/// does no I/O. One thread at a time.
///
///     From       On                 To
///     kIdle      begin()            kStarting
///     kStarting  Start              kRunning, or kIdle if the coordinator refuses
///     kRunning   leave(), Stop      kLeaving
///     kLeaving   Released           kIdle
///     kIdle      exit()             kExiting
///     kExiting   Released           kIdle
///     any        Abort, fail()      kAborted, for good
class RankSession {
 public:
  enum class State { kIdle, kStarting, kRunning, kLeaving, kExiting, kAborted };
  using Requests = std::vector<std::shared_ptr<Request>>;

  /// The last step of a round, which fails the operations that are still pending.
  struct FailPending {
    std::function<void()> report_first;  ///< May be empty. It blocks, so call it without a lock.
  };
  using Step = std::variant<Batch, GpuSetup, Drain, FailPending>;

  RankSession(int rank, const Roster& roster, RankOutput& output)
      : rank_(rank), roster_(roster), output_(output), ledger_(rank, roster.everyone()) {}

  /// Asks for a round, unless the rank has asked already. False if the session has aborted.
  [[nodiscard]] bool begin(const Settings& settings, const std::vector<Members>& process_sets,
                           std::shared_ptr<FailureReporter> reporter, TimePoint now);
  /// Only while running. Throws StatusError.
  void submit(const std::shared_ptr<Request>& request, TimePoint now);
  void leave(Leaving how);
  /// Tells the coordinator that the process is exiting, after the rank has left.
  void exit(Exit::Kind kind);

  /// Takes Start, Batch, GpuSetup, Stop, Drain, Released and Abort.
  void receive(ToRank message);
  /// Ends the job for all ranks, over a fault that this rank has found.
  void fail(Failure cause);
  /// Ends the job on this rank, without telling the coordinator.
  void abort(const Failure& cause);

  /// Null if there is none, or while another step is under way.
  [[nodiscard]] const Step* next_step() const {
    return current_ || steps_.empty() ? nullptr : &steps_.front();
  }
  /// The step stays valid until it is finished or abandoned.
  const Step& begin_step(TimePoint now);
  /// Gives the requests that have ended, with their status set.
  Requests finish_step(TimePoint now);
  /// After an abort. The step's requests fail with the rest.
  void abandon_step() { current_.reset(); }
  [[nodiscard]] bool has_steps() const { return current_ || !steps_.empty(); }
  [[nodiscard]] uint64_t steps_finished() const { return steps_finished_; }

  [[nodiscard]] State state() const { return state_; }
  /// Whether the coordinator accepted the last begin(), whatever has happened since.
  [[nodiscard]] bool was_accepted() const { return accepted_; }
  /// Whether the rank was released from its last round.
  [[nodiscard]] bool left_cleanly() const { return left_cleanly_; }
  /// Why the round has ended for this rank, or did not begin. Its text is empty until then.
  [[nodiscard]] const Failure& cause() const { return cause_; }
  /// Differs from cause() if the job aborted after this rank had begun to leave.
  [[nodiscard]] const Failure& abort_cause() const { return abort_cause_; }

  /// Writes the record of this round, unless a failed operation has.
  void save_record();
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }
  [[nodiscard]] const std::shared_ptr<FailureReporter>& reporter() const { return reporter_; }

 private:
  using Reporting = void (FailureReporter::*)(const Failure&);

  Requests finish(const Batch& batch, TimePoint now);
  Requests fail_pending();
  void end_aborted(Request& request, Failure cause, Reporting report) const;

  const int rank_;
  const Roster& roster_;
  RankOutput& output_;
  State state_ = State::kIdle;
  Failure abort_cause_;

  std::deque<Step> steps_;
  std::optional<Step> current_;
  TimePoint current_since_;
  uint64_t steps_finished_ = 0;

  // Of the current round, or the last one.
  Settings settings_;
  std::shared_ptr<FailureReporter> reporter_ = std::make_shared<FailureReporter>();
  Ledger ledger_;
  Failure cause_;
  std::optional<std::string> record_path_;
  std::optional<uint64_t> failed_at_;  // The submissions so far when a departure last failed one.
  bool accepted_ = false;
  bool left_cleanly_ = false;
};

/// Whether the step moves data between ranks.
bool transfers(const RankSession::Step& step);

}  // namespace hvdrun::runtime
