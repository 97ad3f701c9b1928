#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "launcher/inspection/inspector.h"
#include "launcher/stall/activity.h"

namespace hvdrun::launcher::stall {

/// Tracks one rank over a series of snapshots: its state, and when it last showed each kind of
/// progress. No I/O.
class RankHistory {
 public:
  enum class State {
    kExited,
    kSilent,  ///< Its host does not answer.
    kStopped,
    kHoldsGil,
    kWaiting,  ///< For other ranks.
    kOnItsOwn,
  };

  /// CPU time and I/O are averaged over at most `window`.
  RankHistory(Duration window, TimePoint now);

  void observe(const InspectedRank& rank, TimePoint now);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const Activity& activity() const { return activity_; }
  /// Whether the rank is a Python program whose stack only a thorough inspection can show.
  [[nodiscard]] bool hides_its_stack() const { return hides_its_stack_; }
  [[nodiscard]] bool has_used_distributed() const { return has_used_distributed_; }
  /// How many operations the rank has begun in all groups. Empty before init_process_group.
  [[nodiscard]] std::optional<int64_t> operations() const { return started_; }

  /// When the rank last began or finished a collective, as far as the counters show.
  [[nodiscard]] TimePoint communicated_at() const { return communicated_at_; }
  /// When the rank last advanced in its program. For a waiting rank, when the wait began.
  [[nodiscard]] TimePoint moved_at() const { return moved_at_; }
  /// When the rank last communicated, computed, read, wrote or printed. NCCL uses the CPU while it
  /// waits, which also counts as computing.
  [[nodiscard]] TimePoint worked_at() const { return worked_at_; }
  /// When the rank last read or wrote in bulk, which includes Gloo's traffic.
  [[nodiscard]] TimePoint transferred_at() const { return transferred_at_; }

 private:
  /// The counters of a rank's processes at one time.
  struct Usage {
    TimePoint time;
    double main_cpu_seconds = 0;
    double cpu_seconds = 0;
    uint64_t io_bytes = 0;
  };

  struct Effort {
    bool computes = false;
    bool transfers = false;
    bool writes = false;  ///< The main thread runs, and there is some I/O or output.
  };

  bool count_operations(const protocol::RankSnapshot& snapshot);
  Effort measure_effort(const protocol::RankSnapshot& snapshot, const Usage& usage);
  [[nodiscard]] bool is_another_wait(const Usage& usage, bool stack_changed) const;

  Duration window_;
  State state_ = State::kOnItsOwn;
  Activity activity_;
  bool hides_its_stack_ = false;
  bool has_used_distributed_ = false;
  std::optional<bool> responsive_;
  std::vector<protocol::Frame> stack_;
  bool has_counters_ = false;
  std::optional<int64_t> started_;
  int64_t finished_ = 0;
  std::optional<bool> has_open_operation_;  ///< Empty if the Flight Recorder cannot tell.
  /// The value of `started_` at which the recorder's entries showed all operations finished.
  std::optional<int64_t> settled_;
  std::optional<Usage> previous_;
  Usage baseline_;  ///< Effort is measured from here.
  TimePoint communicated_at_;
  TimePoint moved_at_;
  TimePoint worked_at_;
  TimePoint transferred_at_;
};

}  // namespace hvdrun::launcher::stall
