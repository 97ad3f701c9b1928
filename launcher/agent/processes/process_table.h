#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/event_loop.h"
#include "launcher/agent/processes/process.h"
#include "launcher/agent/processes/rank_stop.h"

namespace hvdrun::agent {

struct RunningRank {
  int index = 0;  ///< Of its ProcessId.
  pid_t pid = 0;
  TimePoint started;
  std::optional<TimePoint> last_output;
};

/// Owns every descendant of the agent, and reaps all of its children.
class ProcessTable {
 public:
  /// `finished` is called once after stop(), with the processes that could not be killed.
  ProcessTable(EventLoop& loop, Send send, std::function<void(std::vector<int>)> finished);

  /// Does nothing once stopping.
  void start(const protocol::Spawn& request, const SpawnOptions& options);
  /// The same for a child that runs already.
  void adopt(const protocol::Spawn& request, const SpawnOptions& options, PipedChild child);

  /// Until take_back() or discard(), stop() neither ends nor waits for this child and its own.
  void set_aside(pid_t child) { set_aside_.insert(child); }
  /// False if it has died meanwhile.
  bool take_back(pid_t child);
  /// Kills a child that was set aside, with its own.
  void discard(pid_t child);

  [[nodiscard]] std::vector<RunningRank> ranks() const;

  void add_credit(protocol::ProcessId id, int64_t bytes);
  /// Relays what the process has written so far, whatever its credit.
  void drain_output(protocol::ProcessId id);
  void give_input(const std::string& bytes);
  /// For SIGUSR1 and SIGUSR2. See recipients.h.
  void warn_ranks(int signal);
  void kill(protocol::ProcessId id);
  /// From now on what a failed rank leaves behind is killed, since the job may go on for long.
  void sweep_after_failures() { sweeps_ = true; }
  /// The launcher is gone: no rank may wait for it to read.
  void discard_output();

  /// Sends `signal` to the ranks, as RankStop does. Once they are gone, whatever is left gets
  /// SIGTERM, and after `grace` everything gets SIGKILL. A later call can only put that off, or
  /// kill at once.
  void stop(int signal, Duration grace);
  /// Lets the next stop() bring the deadline forward too.
  void reopen_deadline() { deadline_ = {}; }
  /// The ranks have had SIGTERM from elsewhere, so stop() will not signal them again.
  void assume_terminated();
  /// Until this, running helpers count as ranks do for stop().
  void release_helpers();
  /// Forgets the processes that have ended, so that start() works again. `finished` may call it.
  void reset();

 private:
  enum class Phase { kRunning, kStoppingRanks, kStoppingTheRest, kKilling, kFinished };

  /// Every descendant of the agent, but for those that are set aside.
  [[nodiscard]] std::vector<ProcessEntry> own_descendants() const;
  void reap();
  void advance_stops();
  void stop_the_rest();
  void kill_all(TimePoint give_up);
  void finish();

  EventLoop& loop_;
  Send send_;
  std::function<void(std::vector<int>)> finished_;
  std::map<protocol::ProcessId, std::unique_ptr<Process>> processes_;
  std::set<pid_t> set_aside_;
  Phase phase_ = Phase::kRunning;
  bool helpers_released_ = false;
  bool sweeps_ = false;
  /// A rank's exit is reported only once its entry here is gone, so a program that outlives its
  /// wrapper keeps the rank alive.
  std::map<protocol::ProcessId, RankStop> stops_;
  Timer poll_;
  TimePoint deadline_;
  Timer timer_;
  SignalWatcher children_;
};

}  // namespace hvdrun::agent
