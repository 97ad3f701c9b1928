#pragma once

#include <deque>
#include <random>

#include "runtime/engine/coordinator.h"
#include "runtime/engine/hang_reporter.h"
#include "thread_job.h"

namespace hvdrun::runtime {

/// A coordinator and the sessions of its ranks, with queues for links and a clock of its own. No
/// thread runs and no data moves. Rank r is on the host "h<r>".
class SimulatedJob : private CoordinatorOutput {
 public:
  struct Rank : RankOutput {
    Rank(SimulatedJob& owner, int rank) : job(owner), session(rank, owner.roster_, *this) {}

    void send(ToCoordinator message) override { outbox.push_back(std::move(message)); }
    void abort_transfers(const std::string& /*reason*/) override { stuck_on.reset(); }
    std::string save_record(const std::string& /*reason*/) override { return ""; }
    void warn(const std::string& text) override { job.warnings.push_back(text); }
    bool coordinator_host_answers() override { return true; }

    SimulatedJob& job;
    RankSession session;
    Inspector inspector;
    HangReporter hangs{session, inspector, *this};
    std::deque<ToCoordinator> outbox;
    std::deque<ToRank> inbox;
    std::string awaited;
    bool stopped = false;  ///< As by SIGSTOP. On rank 0 that stops the coordinator too.
    /// While set, the rank runs no step, and its transports report this.
    std::optional<TransferState> stuck_on;
  };

  /// Starts the first round.
  explicit SimulatedJob(int size, Settings settings = {}, std::vector<Members> process_sets = {});

  Rank& operator[](int rank) { return ranks_[rank]; }
  [[nodiscard]] RankSession::State state(int rank) const { return ranks_[rank].session.state(); }

  void begin(int rank);
  std::shared_ptr<Request> submit(int rank, hvdrun_op_kind kind, int32_t process_set = 0,
                                  int peer = 0);
  void end_process(int rank);

  /// Passes one message or runs one step, chosen at random. False if there is none.
  bool advance();
  void settle();
  /// Lets that many heartbeats pass.
  void pass(int seconds);

  std::mt19937 random;
  std::vector<std::string> warnings;

 private:
  void send(int rank, const ToRank& message) override { ranks_[rank].inbox.push_back(message); }
  void warn(const std::string& text) override { warnings.push_back(text); }
  bool host_answers(int /*rank*/) override { return true; }
  void receive(Rank& rank);

  Roster roster_;
  const Settings settings_;
  const std::vector<Members> process_sets_;
  Coordinator coordinator_{roster_, *this};
  std::deque<Rank> ranks_;
  TimePoint now_ = TimePoint() + std::chrono::hours(1);
};

}  // namespace hvdrun::runtime
