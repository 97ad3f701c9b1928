#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/event_loop.h"

namespace hvdrun::agent {

/// Gives the ranks each SIGUSR1 or SIGUSR2 once. One such signal from a scheduler can arrive from
/// several sources within a moment, and may have reached the ranks already.
class WarningSignals {
 public:
  enum class Source {
    kLauncher,
    kParent,
    /// The agent got it itself, which in a batch job means that every process of the job did.
    kBroadcast,
  };

  WarningSignals(EventLoop& loop, std::function<void(int signal)> deliver)
      : loop_(loop), deliver_(std::move(deliver)) {}

  /// In a batch job, delivery waits briefly for a broadcast.
  void arrived(int signal, Source source, bool in_batch_job);
  /// Drops the signals that have yet to be delivered.
  void forget() { latest_.clear(); }

 private:
  struct Warning {
    explicit Warning(EventLoop& loop) : timer(loop) {}

    std::set<Source> sources;
    TimePoint first_seen;
    bool due = false;
    Timer timer;
  };

  void deliver_if_due(int signal, Warning& warning);

  EventLoop& loop_;
  std::function<void(int)> deliver_;
  std::map<int, Warning> latest_;
};

}  // namespace hvdrun::agent
