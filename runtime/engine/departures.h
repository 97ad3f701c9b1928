#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/clock.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// Decides, for the coordinator, when the ranks that leave a round are released. Reads no clock and
/// does no I/O.
///
/// When a process exits, data that a peer has not read yet can be lost. So a rank is released only
/// when every rank has finished the batches that were agreed before it left. Only one Drain is
/// outstanding at a time, and all ranks that leave meanwhile share the next Drain.
class Departures {
 public:
  struct Options {
    Duration limit;  ///< The timeout of one Drain.
    /// If set, a timeout fails the job even if the leaving ranks have finished their own batches.
    bool strict;
    std::function<void(int rank)> release;
  };

  Departures(const Roster& roster, CoordinatorOutput& output, Options options);

  /// Call after these ranks have been sent their last batch.
  void leave(const Members& ranks, TimePoint now);
  void on_drained(int rank, uint64_t number, TimePoint now);
  void on_sign_of_life(int rank, TimePoint now);
  /// Call at each heartbeat. Returns the cause if the job must fail.
  [[nodiscard]] std::optional<Failure> tick(TimePoint now);

  [[nodiscard]] bool has_left(int rank) const { return stages_[rank] != Stage::kPresent; }
  [[nodiscard]] bool is_released(int rank) const { return stages_[rank] == Stage::kReleased; }
  [[nodiscard]] int present() const { return roster_.size() - released_; }

 private:
  enum class Stage : uint8_t { kPresent, kLeaving, kReleased };

  void begin_drain(TimePoint now);
  void end_drain(TimePoint now);

  const Roster& roster_;
  CoordinatorOutput& output_;
  const Options options_;
  std::vector<Stage> stages_;
  int released_ = 0;
  Members next_leavers_;

  // The state of the outstanding Drain. No Drain is outstanding while `leavers_` is empty.
  Members leavers_;
  uint64_t number_ = 0;
  // The ranks that have not answered, each with the time of its last Overdue message.
  std::map<int, std::optional<TimePoint>> undrained_;
  TimePoint deadline_;
};

}  // namespace hvdrun::runtime
