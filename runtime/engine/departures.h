#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/clock.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// Lets ranks out of one round, for the coordinator. Reads no clock and does no I/O.
///
/// A process that exits can take with it data that a peer has yet to read. So a rank is released
/// only when every rank has finished the batches that were agreed before it left. One Drain to all
/// ranks is open at a time, and the ranks that leave meanwhile share the next.
class Departures {
 public:
  struct Options {
    Duration limit;  ///< for one Drain
    /// At the limit, fail even if the ranks that leave have finished their own batches.
    bool strict;
    std::function<void(int rank)> release;
  };

  Departures(const Roster& roster, CoordinatorOutput& output, Options options);

  /// The caller has sent these ranks their last batch.
  void leave(const Members& ranks, TimePoint now);
  void on_drained(int rank, uint64_t number, TimePoint now);
  void on_sign_of_life(int rank, TimePoint now);
  /// At each heartbeat. Gives the cause if the job is to fail.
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

  // The open Drain. There is none while `leavers_` is empty.
  Members leavers_;
  uint64_t number_ = 0;
  std::map<int, std::optional<TimePoint>> undrained_;  // each with its last sign of life
  TimePoint deadline_;
};

}  // namespace hvdrun::runtime
