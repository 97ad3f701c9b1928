#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "contract/rank_status.h"
#include "runtime/engine/coordinator.h"
#include "runtime/control/switchboard.h"
#include "runtime/engine/data_plane.h"
#include "runtime/diagnosis/failure_reporter.h"
#include "runtime/diagnosis/inspector.h"
#include "runtime/engine/ledger.h"

namespace hvdrun::runtime {

enum class Leaving { kByShutdown, kAtExit };

/// One rank of a connected job. It outlives shutdown, so that the next init reuses its links.
///
/// It has two roles, each with a thread that sleeps until needed: serving the links (on rank 0,
/// the coordinator too), and executing batches one at a time. A caller that waits takes on both,
/// which saves waking those threads. One mutex guards all state; transfers and callbacks run
/// without it. Every public method is thread-safe.
class Engine : private Switchboard::Listener, private CoordinatorOutput {
 public:
  /// Without `network`, Gloo goes between hosts. `core` pins the two threads.
  Engine(Connection connection, const NetworkFactory& network, std::optional<int> core);
  ~Engine() override;

  /// Starts a round, once every rank has. Throws StatusError or Interrupted.
  void start(const Settings& settings, const std::vector<Members>& process_sets,
             const Patience& patience,
             std::shared_ptr<FailureReporter> reporter = std::make_shared<FailureReporter>());
  /// Ends the round for all ranks. False if it had ended in an abort.
  bool stop(Leaving leaving = Leaving::kByShutdown);
  /// Ends the threads and the links. A waiting thread may keep the object itself for longer.
  void close();
  /// Aborts because the launcher has ended the elastic round, without waiting for a link to fail.
  void interrupt(const std::string& reason);
  /// Aborts the job because a transfer has failed outside a batch, as one on a GPU can.
  void give_up(const std::exception& error);
  /// After the round has ended, and before a call fails for that reason.
  void report_failure();

  /// Throws StatusError. With a deadline it goes on to wait().
  void submit(const std::shared_ptr<Request>& request, std::optional<TimePoint> wait_until);
  void wait(const Request& request, TimePoint deadline);

  [[nodiscard]] contract::RankStatus status();
  /// Writes the last operations to a file. A round that fails does so by itself.
  void save_record();

  [[nodiscard]] bool aborted();
  [[nodiscard]] bool running();
  /// In a forked child, pass `lock` = false: no thread is left to race with, or to unlock.
  [[nodiscard]] std::vector<int32_t> process_set_ids(bool lock);
  [[nodiscard]] Members process_set_ranks(int32_t id, bool lock);
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Roster& roster() const { return roster_; }
  Timeline& timeline() { return timeline_; }
  void after_fork_in_child() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class State { kIdle, kStarting, kRunning, kDraining, kDrained, kAborted };

  void on_message(int rank, std::string_view bytes) override;
  void on_link_ended(int rank, Failure::Kind kind, const std::string& why) override;
  void send(int rank, const ToRank& message) override;
  void warn(const std::string& text) override;
  bool host_answers(int rank) override;
  void on_submitted(const Submit& submit, int rank, bool first) override;
  void on_agreed(const std::string& name) override;

  void handle(ToRank message);
  void tell_coordinator(ToCoordinator message);
  void abort(const Failure& cause);
  void fail(Failure cause);
  void fail_transfer(Lock& lock, Failure cause);
  [[noreturn]] void throw_aborted(Lock& lock);

  void serve_links();
  void execute_batches();
  void wait(Lock& lock, const Request& request, TimePoint deadline);
  void begin_polling();
  void end_polling(bool leaving);
  void hand_over();

  [[nodiscard]] bool has_work() const;
  void do_work(Lock& lock);
  void run_batch(Lock& lock, std::vector<std::shared_ptr<Request>>& finished);
  void finish_round(Lock& lock);
  void fail_remaining(std::vector<std::shared_ptr<Request>>& finished);

  void heartbeat(TimePoint now);
  [[nodiscard]] Failure blame_coordinator();
  void answer_probe(uint64_t round);
  void inspect(TimePoint now);
  [[nodiscard]] const Request* blocking_request(TimePoint now) const;
  std::string write_record();

  const int rank_;
  const Roster roster_;
  Timeline timeline_;
  Inspector inspector_;

  std::mutex mutex_;
  std::condition_variable changed_;  // the state, or a request's status
  std::condition_variable work_;
  std::optional<Switchboard> links_;
  std::optional<Coordinator> coordinator_;
  std::optional<DataPlane> data_;
  Settings settings_;
  Ledger ledger_;
  std::deque<Batch> batches_;
  State state_ = State::kIdle;
  Failure cause_;  // Why the round has ended. Its text is empty until then.
  std::shared_ptr<FailureReporter> reporter_ = std::make_shared<FailureReporter>();
  std::optional<Failure> urgent_;  // To be reported even if no call fails.
  bool recorded_ = false;          // The text of `cause_` ends in the record's path.
  bool accepted_ = false;          // whether the last start was
  bool ended_cleanly_ = false;
  bool settled_ = true;  // nothing is left to fail
  bool executing_ = false;
  bool callers_execute_ = true;
  bool closing_ = false;
  int pollers_ = 0;
  std::optional<uint64_t> probed_;  // rank 0's probe of itself, to answer outside the coordinator
  int unanswered_ = 0;              // heartbeats since the coordinator last answered an Overdue
  Duration cpu_time_{};
  bool process_idle_ = false;
  std::thread link_thread_;
  std::thread executor_thread_;
};

}  // namespace hvdrun::runtime
