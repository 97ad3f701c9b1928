#pragma once

#include <optional>

#include "launcher/protocol/messages.h"
#include "launcher/spec/grace.h"

namespace hvdrun::launcher {

/// How a job of any kind stops: which signal the ranks get, and how long they get. No I/O. A result
/// is an order for all hosts.
///
///     running ── the job ends ─────────► stopping ── a signal from outside ─► saving
///        └────── a signal from outside ─────────────────────────────────────► saving
///     stopping or saving ── Ctrl-C ────► killing
class Shutdown {
 public:
  using Order = std::optional<protocol::Stop>;

  explicit Shutdown(Grace grace) : grace_(std::move(grace)) {}

  /// `from_outside` gives the ranks the long grace time, in which to save their work.
  [[nodiscard]] Order stop(int signal, bool from_outside, TimePoint now);
  /// Call this when the launcher receives a signal that ends the job.
  [[nodiscard]] Order signalled(int signal, TimePoint now);

  [[nodiscard]] bool begun() const { return state_ != State::kRunning; }
  [[nodiscard]] bool begun_from_outside() const { return begun_from_outside_; }
  [[nodiscard]] bool saving() const { return state_ == State::kSaving; }

  /// When the next reminder of the ranks that are still running is due, if any is.
  [[nodiscard]] std::optional<TimePoint> next_reminder() const;
  /// Returns the reminder's text for `ranks`, and schedules the next reminder.
  [[nodiscard]] std::string remind(const std::string& ranks, TimePoint now);

 private:
  enum class State { kRunning, kStopping, kSaving, kKilling };

  Grace grace_;
  State state_ = State::kRunning;
  bool begun_from_outside_ = false;
  TimePoint begun_at_;
  TimePoint kill_at_;
  TimePoint remind_at_;
};

}  // namespace hvdrun::launcher
