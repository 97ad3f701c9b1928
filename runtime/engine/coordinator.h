#pragma once

#include <memory>
#include <optional>

#include "runtime/agreement/matcher.h"
#include "runtime/diagnosis/hang_watch.h"
#include "runtime/engine/departures.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Rank 0's state machine for the job. It runs rounds, each from init until the last rank has left,
/// and handles aborts and hangs. It keeps running after rank 0 itself has left. It takes messages
/// and the time, and acts through CoordinatorOutput; it reads no clock and does no I/O. Not
/// thread-safe.
class Coordinator {
 public:
  /// With `has_tree`, each rank has a TreeNode between its session and its links.
  Coordinator(const Roster& roster, CoordinatorOutput& output, bool has_tree = false)
      : roster_(roster),
        tree_(has_tree ? std::make_unique<TreeRoot>(roster.size(), output) : nullptr),
        output_(tree_ ? *tree_ : output),
        ranks_(roster.size()) {}

  /// The settings apply to rounds that start after this call.
  void configure(const Settings& settings) { settings_ = settings; }

  /// Throws wire::Malformed for a message that no rank would send.
  void receive(int rank, ToCoordinator message, TimePoint now);
  /// Reports that the link to `rank` has ended. This aborts the job, unless the rank had already
  /// left its round and its process has exited.
  void lose(int rank, const Failure& cause);
  /// Whether some rank has yet to be released from a round.
  [[nodiscard]] bool has_round() const { return round_.has_value(); }
  /// Call at each heartbeat.
  void tick(TimePoint now);
  /// When release_due() next has something to send, which can be well before a heartbeat.
  [[nodiscard]] TimePoint deadline() const {
    return round_ ? round_->matcher.deadline() : TimePoint::max();
  }
  void release_due(TimePoint now) {
    if (round_) round_->matcher.release_due(now);
  }

 private:
  struct Round {
    Round(Coordinator& owner, const std::vector<Members>& process_sets);

    Matcher matcher;
    HangWatch watch;
    Departures departures;
  };
  /// What a rank is doing outside a round.
  struct Rank {
    std::optional<Hello> hello;      // Set while the rank waits in init.
    std::optional<Exit::Kind> exit;  // Set while the rank waits at exit.
    TimePoint waits_since;
    bool is_gone = false;  // The rank's process is exiting or has exited.
  };
  /// Ranks that wait for others outside a round.
  struct RankWait {
    const char* place;
    Members waiting;
    Members awaited;
    std::optional<Duration> limit;
  };

  void on(int rank, Hello& hello, TimePoint now);
  void on(int rank, Submit& submit, TimePoint now);
  void on(int rank, const Vote& vote, TimePoint now);
  void on(int rank, Withdrawal& withdrawal, TimePoint now);
  void on(int rank, const BatchDone& done, TimePoint now);
  void on(int rank, const Flush& flush, TimePoint now);
  void on(int rank, const Leave& leave, TimePoint now);
  void on(int rank, const Drained& drained, TimePoint now);
  void on(int rank, const Exit& exit, TimePoint now);
  void on(int rank, const Abort& abort, TimePoint now);
  void on(int rank, RelayedMessage& mail, TimePoint now);
  void on(int rank, const Overdue& overdue, TimePoint now);
  void on(int rank, Report& report, TimePoint now);

  void submit(int rank, Submit submit, TimePoint submitted_at, TimePoint now);
  /// Call before handling each message that has a TreeEffect and did not come through the tree.
  void note_direct_message(int rank);
  void stop_voting();
  void mark_gone(int rank, const Failure& cause);
  /// Ends the round once all ranks have left it, and then answers the ranks waiting in init or at
  /// exit.
  void advance();
  void begin_round();
  void release_exits();
  void watch(const RankWait& rank_wait, TimePoint now);
  void abort(const Failure& cause);
  void tell_all(const ToRank& message);
  [[nodiscard]] bool is_in_round(int rank) const {
    return round_ && !round_->departures.is_released(rank);
  }
  [[nodiscard]] Failure departure_of(int rank, bool exits) const;
  template <typename Predicate>
  [[nodiscard]] Members ranks_where(Predicate predicate) const;

  const Roster& roster_;
  const std::unique_ptr<TreeRoot> tree_;
  CoordinatorOutput& output_;
  Settings settings_;
  bool aborted_ = false;
  std::optional<Round> round_;
  std::vector<Rank> ranks_;
  int hellos_ = 0;
  int gone_ = 0;
  std::optional<Failure> first_gone_;  // Once this is set, no further round can begin.
  TimePoint last_submission_;
  TimePoint holdup_warned_at_;
};

}  // namespace hvdrun::runtime
