#pragma once

#include <functional>
#include <map>
#include <set>

#include "base/event_loop.h"

namespace hvdrun::agent {

/// Delivers each SIGUSR1 or SIGUSR2 to the ranks exactly once. A scheduler's signal can arrive from
/// several sources within a moment, and may have reached the ranks directly too.
class WarningSignals {
 public:
  enum class Source {
    kLauncher,
    kParent,
    /// The agent was signalled directly. In a batch job, that means every process of the job was.
    kBroadcast,
  };

  WarningSignals(EventLoop& loop, std::function<void(int signal)> deliver)
      : loop_(loop), deliver_(std::move(deliver)) {}

  /// In a batch job, delivery is delayed briefly, and skipped if kBroadcast arrives meanwhile.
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
