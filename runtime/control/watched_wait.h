#pragma once

#include <optional>
#include <string>

#include "runtime/control/wait_limit.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Applies the stall warning and the stall limit to a wait for other ranks outside any operation,
/// such as in init or at exit. `hvdrun status` shows the wait for as long as the object lives. One
/// thread owns the object; current() may be called from any thread.
class WatchedWait {
 public:
  struct Snapshot {
    std::string text;  ///< "init, for rank 1 on node2"
    TimePoint since;
  };

  /// `place` is the text that follows "waits in" in messages, such as "init".
  WatchedWait(const Settings& settings, int rank, std::string place);
  ~WatchedWait();
  WatchedWait(const WatchedWait&) = delete;
  WatchedWait& operator=(const WatchedWait&) = delete;

  /// Sets the ranks being waited for. `description` is shown to the user: "rank 1 on node2".
  void blame(Members culprits, std::string description);

  /// Call at least once a second. If `warns` is set, logs a warning each time the stall warning
  /// interval passes. Throws FailureError once the stall limit has passed.
  void check(bool warns = true);

  /// Returns a copy of `wait_limit` that also calls check() whenever it tests for an interruption.
  /// The copy must not outlive this object.
  [[nodiscard]] WaitLimit during(const WaitLimit& wait_limit);

  /// Whether a warning or the stall limit is due. An owner for which finding the missing ranks is
  /// costly can use this to call blame() only when check() needs the answer.
  [[nodiscard]] bool is_due() const;

  /// The newest wait of this process that has not ended.
  static std::optional<Snapshot> current();

 private:
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool is_past_limit(TimePoint now) const;
  [[nodiscard]] bool is_past_warning_time(TimePoint now) const;

  const Settings settings_;
  const int rank_;
  const std::string place_;
  const TimePoint since_ = Clock::now();
  TimePoint warned_at_ = since_;
  Members culprits_;
  std::string description_;
};

}  // namespace hvdrun::runtime
