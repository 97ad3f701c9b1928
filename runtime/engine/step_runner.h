#pragma once

#include "runtime/control/fiber.h"
#include "runtime/engine/data_plane.h"
#include "runtime/engine/rank_session.h"

namespace hvdrun::runtime {

/// Runs a RankSession's steps, one at a time. This is the work that may block, and so must happen
/// outside the engine's lock.
class StepRunner {
 public:
  StepRunner(DataPlane& data, int rank) : data_(data), rank_(rank) {}

  /// Whether run() can honour a deadline for this step. Needs the engine's lock.
  [[nodiscard]] bool can_keep_deadline(const RankSession::Step& step,
                                       const RequestTable& request_table) const;

  /// Needs the engine's lock. `step` must stay valid until it has run.
  void prepare(const RankSession::Step& step, const RequestTable& request_table);

  /// Returns false if the step cannot finish by the deadline. Any thread may then resume the step
  /// by calling run(TimePoint::max()).
  bool run(TimePoint deadline);

  /// Why the step that has just run failed, if it did.
  std::optional<Failure> take_failure() { return std::exchange(failure_, std::nullopt); }

 private:
  void work();

  DataPlane& data_;
  const int rank_;
  Fiber fiber_{[this] { work(); }};
  bool paused_ = false;

  const RankSession::Step* step_ = nullptr;
  std::vector<Task> tasks_;
  std::shared_ptr<const Members> members_;
  std::optional<Failure> failure_;
};

}  // namespace hvdrun::runtime
