#pragma once

#include <optional>
#include <vector>

#include "launcher/elastic/discovery_script.h"
#include "launcher/job/rank_setup.h"
#include "launcher/job/supervisor.h"
#include "launcher/join/leader.h"
#include "launcher/restart/host_supply.h"
#include "launcher/restart/restart_rules.h"
#include "launcher/run/history.h"
#include "launcher/sync/job_code.h"

namespace hvdrun::launcher {

/// A job from its first attempt to its last line of output.
class Job {
 public:
  /// If `port` is given, this process is the leader, and accepts the other copies of hvdrun on it.
  Job(JobSpec spec, rendezvous::Store& store, History& history, std::optional<net::Listener> port);

  Outcome run();

 private:
  enum class Stage { kStarting, kRunning, kBetween };

  /// What is known of the latest attempt, beside its outcome.
  struct Record {
    TimePoint began;
    std::optional<TimePoint> started;  ///< Empty if no rank was started.
    Supervisor::Times times;
    std::vector<std::string> hosts;
    std::optional<int> failed_rank;
    std::string failed_host;  ///< That rank's host.
    /// This attempt follows a voluntary resize: the job could have continued at its former size.
    bool follows_resize = false;
    bool resized = false;
  };

  Outcome try_attempt();
  Outcome run_once();
  Outcome run_healing();
  Outcome run_elastic();
  Outcome run_ranks(HostPool& pool, Layout layout);
  Outcome supervise(Supervisor& supervisor);
  void gather_copies();
  void open_supply();
  void resize(const std::string& reason);

  /// Returns the pause before the next attempt, or nothing if the job does not restart.
  std::optional<Duration> plan_restart(const Outcome& outcome);
  /// Returns to the former hosts if the attempt failed on a host that a resize has just added.
  /// Returns whether it did.
  bool turn_back(const Outcome& outcome);
  void note_downtime(const Outcome& outcome);
  Outcome finish(Outcome outcome);

  void on_signal(int signal);
  void on_output_closed();
  void flush_output();
  void pause(Duration duration);

  JobSpec spec_;
  rendezvous::Store& store_;
  History& history_;
  EventLoop loop_;
  SignalWatcher signals_;
  Console console_;
  JobCode code_{spec_, [this](const std::string& news) { console_.announce(news); }};
  Timer timer_;
  std::optional<Leader> leader_;
  /// Set only for a job that is not elastic, and may restart or run without some of its hosts.
  std::optional<HostSupply> supply_;
  std::optional<elastic::DiscoveryScript> script_;

  const TimePoint began_ = Clock::now();
  RestartRules rules_;
  Attempt attempt_;
  Record record_;
  std::vector<Downtime> downtimes_;
  std::string refusal_;  ///< Why the job does not use the restarts that it has left.

  Stage stage_ = Stage::kBetween;
  Supervisor* supervisor_ = nullptr;  ///< Valid in Stage::kRunning.
  int stop_signal_ = 0;               ///< Set once the user wants the job to end.
  /// The exit status if a signal interrupts the final output of a job that succeeded.
  int late_status_ = 0;
};

}  // namespace hvdrun::launcher
