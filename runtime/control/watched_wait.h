#pragma once

#include <optional>
#include <string>

#include "runtime/control/patience.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// A wait for other ranks outside any operation, such as in init or at exit. `hvdrun status` shows
/// it for as long as the object lives. One thread owns it; current() may be called from any.
class WatchedWait {
 public:
  struct Snapshot {
    std::string text;  ///< "init, for rank 1 on node2"
    TimePoint since;
  };

  /// `place` completes "waits in", as "init" does.
  WatchedWait(const Settings& settings, int rank, std::string place);
  ~WatchedWait();
  WatchedWait(const WatchedWait&) = delete;
  WatchedWait& operator=(const WatchedWait&) = delete;

  /// Says who holds the wait up. `description` is for people: "rank 1 on node2".
  void blame(Members culprits, std::string description);

  /// Call it at least once a second. If `warns`, it logs a warning each time that the stall warning
  /// time passes. Past the stall limit it throws FailureError.
  void check(bool warns = true);

  /// `patience` with a call of check() added to each of its own checks. It refers to this object.
  [[nodiscard]] Patience during(const Patience& patience);

  /// Whether the time for a warning, or the stall limit, has come. An owner that has to ask who
  /// holds the wait up can do so just before check() needs it.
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
