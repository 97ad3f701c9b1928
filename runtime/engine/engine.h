#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/control/watched_wait.h"
#include "runtime/engine/control_plane.h"
#include "runtime/engine/hang_reporter.h"
#include "runtime/engine/step_runner.h"

namespace hvdrun::runtime {

/// Owns the threads and the lock that drive one rank's RankSession. An Engine outlives shutdown, so
/// that the next init can reuse its links and rank 0 can keep coordinating the other ranks.
///
/// One thread serves the links, and another runs the session's steps one at a time. Both sleep
/// until needed. A caller that waits for an operation does both tasks itself, which avoids waking
/// those threads. One mutex guards all state; steps and callbacks run without it. Every public
/// method is thread-safe.
class Engine : private RankOutput {
 public:
  /// If `network` is empty, Gloo carries the data between hosts. If `core` is set, both threads are
  /// pinned to that core.
  Engine(Connection connection, const NetworkFactory& network, std::optional<int> core);
  ~Engine() override;

  /// Waits until every rank has called start(), and begins a round. Throws StatusError or
  /// Interrupted.
  void start(const Settings& settings, const std::vector<Members>& process_sets,
             const WaitLimit& wait_limit,
             std::shared_ptr<FailureReporter> reporter = std::make_shared<FailureReporter>());
  /// Leaves the round; the other ranks continue. Returns HVDRUN_ABORTED if the round ended in an
  /// abort. Returns HVDRUN_PENDING if the deadline passes first; call it again in that case.
  hvdrun_status stop(Leaving how = Leaving::kByShutdown, TimePoint deadline = TimePoint::max());
  /// Tells the coordinator that the process is exiting. Call after stop(). Does not wait.
  void announce_exit(Exit::Kind kind);
  /// Waits for the other ranks, as the `kind` given to announce_exit() requires. Returns the cause
  /// if a stall of those ranks ended the job.
  std::optional<Failure> wait_to_exit();
  /// Stops the threads and closes the links. A waiting thread may keep the Engine alive afterwards.
  void close();

  /// Aborts because the launcher has ended the elastic round, without waiting for a link to fail.
  void interrupt(const std::string& reason);
  /// Aborts the job because a transfer has failed outside a batch, as one on a GPU can.
  void give_up(const std::exception& error);
  /// Reports to the launcher why the round has ended. Call before an API call fails for that
  /// reason.
  void report_failure();

  /// Throws StatusError. If `wait_until` is set, also waits for the request as wait() does.
  void submit(const std::shared_ptr<Request>& request, std::optional<TimePoint> wait_until);
  /// Returns at most half a second after the deadline.
  void wait(const Request& request, TimePoint deadline);

  [[nodiscard]] contract::RankStatus status();
  /// Writes the flight record to a file. This happens automatically when an operation fails because
  /// the job has ended.
  void save_record();

  [[nodiscard]] bool aborted();
  [[nodiscard]] bool running();
  /// Whether this rank has left its round, and no other rank depends on this engine.
  [[nodiscard]] bool is_finished();
  /// Whether this process was forked from the one that has the engine's threads.
  [[nodiscard]] bool is_inherited() const { return forked_; }
  /// Throws StatusError if is_inherited().
  void require_own_process() const;
  /// These two methods also work in a forked child.
  [[nodiscard]] std::vector<int32_t> process_set_ids();
  [[nodiscard]] Members process_set_ranks(int32_t id);
  [[nodiscard]] int rank() const { return session_.rank(); }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  Timeline& timeline() { return timeline_; }
  void after_fork_in_child();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using State = RankSession::State;
  /// Whether the session's current step is running or paused. kNo means that there is no such step.
  enum class Running { kNo, kYes, kPaused };

  void send(ToCoordinator message) override;
  void abort_transfers(const std::string& reason) override;
  std::string save_record(const std::string& reason) override;
  void warn(const std::string& text) override;
  bool coordinator_host_answers() override;

  void deliver(ToRank message);
  void on_state_change();
  void fail_transfer(Lock& lock, Failure cause);
  [[noreturn]] void throw_aborted(Lock& lock, const Failure& cause);

  void serve_links();
  void heartbeat(TimePoint now);
  void run_steps();
  [[nodiscard]] bool has_work() const;
  [[nodiscard]] bool caller_may_work(TimePoint deadline) const;
  void work(Lock& lock, TimePoint deadline, bool polling);

  void wait(Lock& lock, const Request& request, TimePoint deadline);
  void begin_polling();
  void end_polling();
  void wake_executor();
  [[nodiscard]] Lock lock_unless_forked();

  const Roster roster_;
  Timeline timeline_;
  Inspector inspector_;
  DataPlane data_;
  StepRunner runner_;

  std::mutex mutex_;
  std::condition_variable changed_;  // Signals a new session state or request status.
  std::condition_variable work_;
  RankSession session_;
  HangReporter hangs_;
  std::unique_ptr<ControlPlane> control_;    // null after close()
  std::optional<WatchedWait> status_entry_;  // for `hvdrun status`, while hangs_.place() is set
  Running running_ = Running::kNo;
  int pollers_ = 0;
  bool closing_ = false;
  bool forked_ = false;
  std::thread link_thread_;
  std::thread executor_thread_;
  const std::thread::id executor_id_ = executor_thread_.get_id();
};

}  // namespace hvdrun::runtime
