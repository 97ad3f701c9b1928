#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/event_loop.h"
#include "launcher/agent/processes/process.h"
#include "launcher/agent/processes/rank_stop.h"

namespace hvdrun::agent {

struct RunningRank {
  int index = 0;  ///< The index of the rank's ProcessId.
  pid_t pid = 0;
  TimePoint started;
  std::optional<TimePoint> last_output;
};

/// Owns every descendant of the agent, and reaps all of its children.
class ProcessTable {
 public:
  /// `finished` is called once after stop(), with the processes that could not be killed.
  ProcessTable(EventLoop& loop, Send send, std::function<void(std::vector<int>)> finished);

  /// Does nothing between stop() and reset().
  void start(const protocol::Spawn& request, const SpawnOptions& options);
  /// Like start(), for a child that is already running.
  void adopt(const protocol::Spawn& request, const SpawnOptions& options, PipedChild child);

  /// Until take_back() or discard(), stop() neither ends nor waits for `child` and its descendants.
  void set_aside(pid_t child) { set_aside_.insert(child); }
  /// Undoes set_aside(). Returns false if the child has died meanwhile.
  bool take_back(pid_t child);
  /// Kills a child that was set aside, and its descendants.
  void discard(pid_t child);

  [[nodiscard]] std::vector<RunningRank> ranks() const;

  void add_credit(protocol::ProcessId id, int64_t bytes);
  /// Relays what the process has written so far, even if its output credit is used up.
  void drain_output(protocol::ProcessId id);
  void give_input(const std::string& bytes);
  /// Sends SIGUSR1 or SIGUSR2 to each rank's program. See recipients.h.
  void warn_ranks(int signal);
  void kill(protocol::ProcessId id);
  /// From now on, kills the remaining processes of a failed rank at once, since the job may run on
  /// for a long time.
  void sweep_after_failures() { sweeps_ = true; }
  /// Lifts the limit on output, so that no rank blocks on a write. Call it when the launcher is
  /// gone.
  void discard_output();

  /// Sends `signal` to the ranks through RankStop. Once the ranks have exited, the remaining
  /// processes get SIGTERM, and after `grace` every process gets SIGKILL. A later call can only
  /// extend the deadline, or kill at once if its `signal` is SIGKILL.
  void stop(int signal, Duration grace);
  /// Lets the next stop() shorten the deadline as well as extend it.
  void reopen_deadline() { deadline_ = {}; }
  /// Records that the ranks got SIGTERM from elsewhere, so that stop() does not signal them again.
  void assume_terminated();
  /// Lets stop() go on to signal the helpers. Until this call, stop() waits for running helpers as
  /// it waits for ranks.
  void release_helpers();
  /// Forgets the processes that have ended, so that start() works again. `finished` may call it.
  void reset();

 private:
  enum class Phase { kRunning, kStoppingRanks, kStoppingTheRest, kKilling, kFinished };

  /// Every descendant of the agent, except those that are set aside.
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
  /// A rank's exit is reported only once its entry here is gone, so a rank counts as running while
  /// its program outlives its wrapper.
  std::map<protocol::ProcessId, RankStop> stops_;
  Timer poll_;
  TimePoint deadline_;
  Timer timer_;
  SignalWatcher children_;
};

}  // namespace hvdrun::agent
