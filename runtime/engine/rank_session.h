#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <variant>

#include "runtime/diagnosis/failure_reporter.h"
#include "runtime/engine/request_table.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// The actions that a RankSession asks its owner to carry out.
class RankOutput {
 public:
  virtual ~RankOutput() = default;

  /// On rank 0 the answer can reach RankSession::receive() before this returns.
  virtual void send(ToCoordinator message) = 0;
  /// Makes the current transfer, and every later one, fail soon.
  virtual void abort_transfers(const std::string& reason) = 0;
  /// Writes the rank's flight record to a file. Returns the path, or "" if no file was written.
  virtual std::string save_record(const std::string& reason) = 0;
  virtual void warn(const std::string& text) = 0;
  /// Whether rank 0's host still acknowledges our packets.
  virtual bool coordinator_host_answers() = 0;
};

/// The state machine of one rank, across all its rounds. It takes the program's calls, the
/// coordinator's messages and the time. It produces messages, and steps that the owner must run in
/// order. Reads no clock and does no I/O. Not thread-safe.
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
      : rank_(rank), roster_(roster), output_(output), request_table_(rank, roster.everyone()) {}

  /// Asks the coordinator to start a round, unless this rank has already asked. Returns false if
  /// the session has aborted.
  [[nodiscard]] bool begin(const Settings& settings, const std::vector<Members>& process_sets,
                           std::shared_ptr<FailureReporter> reporter, TimePoint now);
  /// Call only in the state kRunning. Throws StatusError.
  void submit(const std::shared_ptr<Request>& request, TimePoint now);
  void leave(Leaving how);
  /// Tells the coordinator that the process is exiting, after the rank has left.
  void exit(Exit::Kind kind);

  /// Takes Start, Batch, GpuSetup, Stop, Drain, Released and Abort.
  void receive(ToRank message);
  /// Ends the job for all ranks because of a fault that this rank has detected.
  void fail(Failure cause);
  /// Ends the job on this rank, without telling the coordinator.
  void abort(const Failure& cause);

  /// Null if no step is queued, or while another step is running.
  [[nodiscard]] const Step* next_step() const {
    return current_ || steps_.empty() ? nullptr : &steps_.front();
  }
  /// The step stays valid until it is finished or abandoned.
  const Step& begin_step(TimePoint now);
  /// Returns the requests that the step has ended, with their status set.
  Requests finish_step(TimePoint now);
  /// Drops the current step after an abort. The step's requests fail with the other pending
  /// requests.
  void abandon_step() { current_.reset(); }
  [[nodiscard]] bool has_steps() const { return current_ || !steps_.empty(); }
  [[nodiscard]] uint64_t steps_finished() const { return steps_finished_; }

  [[nodiscard]] State state() const { return state_; }
  /// Whether the coordinator accepted the last begin(), whatever has happened since.
  [[nodiscard]] bool was_accepted() const { return accepted_; }
  /// Whether the rank was released from its last round.
  [[nodiscard]] bool left_cleanly() const { return left_cleanly_; }
  /// Why the round ended for this rank, or did not begin. The text is empty while neither has
  /// happened.
  [[nodiscard]] const Failure& cause() const { return cause_; }
  /// Differs from cause() if the job aborted after this rank had begun to leave.
  [[nodiscard]] const Failure& abort_cause() const { return abort_cause_; }

  /// Writes this round's flight record, unless a failed operation has already caused it to be
  /// written.
  void save_record();
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const RequestTable& request_table() const { return request_table_; }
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

  // These members describe the current round, or the last round if none is running.
  Settings settings_;
  std::shared_ptr<FailureReporter> reporter_ = std::make_shared<FailureReporter>();
  RequestTable request_table_;
  Failure cause_;
  std::optional<std::string> record_path_;
  // The submission count when an operation last failed because of a departure.
  std::optional<uint64_t> failed_at_;
  bool accepted_ = false;
  bool left_cleanly_ = false;
};

/// Whether the step moves data between ranks.
bool transfers(const RankSession::Step& step);

}  // namespace hvdrun::runtime
