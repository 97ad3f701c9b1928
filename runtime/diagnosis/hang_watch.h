#pragma once

#include <optional>
#include <vector>

#include "runtime/agreement/matcher.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

inline constexpr Duration kHeartbeat = std::chrono::seconds(1);
/// Heartbeats without an answer before a rank is called stopped or unreachable.
inline constexpr int kSilentHeartbeats = 5;

/// The coordinator's hang detection for one round. It distinguishes a deadlock, a stuck transfer,
/// and a rank that is slow, stopped or unreachable. Reads no clock and does no I/O.
///
/// While any rank has an overdue operation, all ranks are probed at each heartbeat. A deadlock is
/// declared only after two consecutive probes that every rank has answered as blocked and without
/// agreed work, with no submission or completion in between. A missing report never counts as
/// evidence of a deadlock.
class HangWatch {
 public:
  HangWatch(const Roster& roster, const Matcher& matcher, const Settings& settings,
            CoordinatorOutput& output)
      : roster_(roster),
        matcher_(matcher),
        settings_(settings),
        output_(output),
        present_(roster.everyone()),
        reports_(roster.size()) {}

  void on_overdue() { overdue_ = true; }
  void on_submit() { disturbed_ = true; }
  void on_report(int rank, Report report, TimePoint now);
  /// Stops probing and waiting for a rank that has left the round.
  void on_released(int rank);

  /// Whether the latest reports show a rank that waits in an operation.
  [[nodiscard]] bool any_rank_waits() const;
  /// The stack of the first of `ranks` that has reported one, as indented lines.
  [[nodiscard]] std::string stack_of(const Members& ranks) const;

  /// Call at each heartbeat. Returns the cause if the job must fail.
  [[nodiscard]] std::optional<Failure> tick(TimePoint now);

 private:
  void diagnose(TimePoint now);
  void warn_of_silence(TimePoint now);
  [[nodiscard]] std::optional<Failure> check_stalls(TimePoint now);
  [[nodiscard]] std::optional<Failure> stall(Duration limit, TimePoint now) const;
  [[nodiscard]] std::optional<Failure> stuck_transfer(Duration limit) const;
  [[nodiscard]] Failure stall_cause(const Members& missing) const;
  [[nodiscard]] Failure blame_silent(std::string text) const;
  [[nodiscard]] std::vector<std::string> silence_messages() const;
  [[nodiscard]] Members ranks_where_silent(bool silent) const;
  [[nodiscard]] bool all_answered_or_silent() const;
  [[nodiscard]] std::string standstill_text() const;
  [[nodiscard]] Members ranks_that_may_submit() const;
  [[nodiscard]] bool answers(int rank) const {
    return reports_[rank].round > 0 && reports_[rank].round + 1 >= round_;
  }
  [[nodiscard]] bool is_silent(int rank) const {
    return reports_[rank].round + kSilentHeartbeats <= round_;
  }

  const Roster& roster_;
  const Matcher& matcher_;
  Settings settings_;
  CoordinatorOutput& output_;

  Members present_;
  bool overdue_ = false;
  uint64_t round_ = 0;
  std::vector<Report> reports_;
  int answered_ = 0;
  bool disturbed_ = false;    // There was activity since the last complete set of reports.
  uint64_t quiet_round_ = 0;  // The last probe at which all ranks were blocked.

  std::optional<TimePoint> standstill_since_;
  // Since when the ranks have been at a standstill in which no other thread could submit.
  std::optional<TimePoint> certain_since_;
  Members reported_silent_;
  TimePoint silent_since_;
  std::optional<TimePoint> stall_warned_at_;
  bool just_probed_ = false;  // The ranks were probed at the last heartbeat.
  int failure_put_off_ = 0;   // The number of heartbeats for which a stall has been past its limit.
};

}  // namespace hvdrun::runtime
