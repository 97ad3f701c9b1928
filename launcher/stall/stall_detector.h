#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/spec/job_spec.h"
#include "launcher/stall/slow_ranks.h"
#include "launcher/stall/stall.h"

namespace hvdrun::launcher::stall {

/// Decides, from a series of inspections, when a thorough inspection is needed, what to tell the
/// user, and when a stall ends the job. No I/O.
class StallDetector {
 public:
  struct Failure {
    std::string report;
    std::string host;  ///< The host at fault. Empty unless that is certain.
  };

  struct Reaction {
    std::vector<std::string> messages;
    std::optional<Failure> failure;
    /// The next inspection should be thorough, and begin at once.
    bool look_closer = false;
  };

  explicit StallDetector(const StallLimits& limits);

  [[nodiscard]] Reaction observe(const Inspection& inspection, Inspector::Depth depth,
                                 TimePoint now);
  /// Resets the ranks' histories, so that the time since the last inspection does not count.
  void forget();

  /// The time between quick inspections.
  [[nodiscard]] Duration interval(size_t ranks) const;
  /// The ranks that others are waiting for, or often wait for, ascending.
  [[nodiscard]] std::vector<int> stragglers(const Inspection& inspection, TimePoint now) const;

 private:
  /// A stall that the user has been told of.
  struct Episode {
    Stall stall;
    std::vector<std::optional<int64_t>> operations;  ///< By rank, at the last report.
    TimePoint reported_at;
    TimePoint next_report;
    std::optional<TimePoint> moving_since;
  };

  /// The last stall that was reported and then ended by itself.
  struct Recovery {
    std::vector<int> awaited;
    Duration length{};
  };

  /// Schedules an action at intervals that double.
  struct Backoff {
    TimePoint next;
    Duration pause{};

    void postpone(TimePoint now, Duration least_pause);
  };

  void record(const Inspection& inspection, TimePoint now);
  [[nodiscard]] bool is_report_due(const Stall& stall, TimePoint now) const;
  [[nodiscard]] std::optional<Duration> time_limit(const Stall& stall, bool is_deadlock) const;
  [[nodiscard]] bool is_over_limit(const Stall& stall, bool is_deadlock, TimePoint now) const;
  bool plan_closer_look(const std::optional<Stall>& stall, TimePoint now);
  void judge(const Stall& stall, const Inspection& inspection, TimePoint now, Reaction& reaction);
  void notice_recovery(TimePoint now, Reaction& reaction);
  void notice_slow_ranks(const Inspection& inspection, TimePoint now, Reaction& reaction);
  void notice_mismatch(const Inspection& inspection, Reaction& reaction);

  StallLimits limits_;
  Duration stall_time_;  ///< How long ranks must make no progress to count as stalled.
  Duration wait_limit_;  ///< The longer limit that applies while some rank is working.

  /// By rank. `histories_` and `slow_ranks_` describe these processes.
  std::vector<int> processes_;
  std::vector<RankHistory> histories_;
  SlowRanks slow_ranks_;
  TimePoint observed_at_;

  std::optional<Episode> episode_;
  Recovery recovery_;
  Backoff recurrence_;  ///< Limits the reports of a pause that recurs in every step.
  /// The start time of a stall that was examined and not proven to be a deadlock.
  std::optional<TimePoint> uncertain_stall_;
  TimePoint next_stall_look_;
  Backoff routine_look_;
  Backoff slow_notice_;
  std::set<int> known_slow_processes_;
  bool mismatch_known_ = false;
};

}  // namespace hvdrun::launcher::stall
