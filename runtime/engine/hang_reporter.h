#pragma once

#include "contract/rank_status.h"
#include "runtime/diagnosis/inspector.h"
#include "runtime/engine/rank_session.h"

namespace hvdrun::runtime {

/// A rank's side of hang detection. It tells the coordinator when an operation is overdue, answers
/// the coordinator's probes, and reports a coordinator that has stopped responding. Reads no clock
/// and does no I/O. Not thread-safe.
///
/// Timeouts are counted in heartbeats, so a rank that was suspended does not blame other ranks when
/// it resumes.
class HangReporter {
 public:
  /// What the owner measures at each heartbeat.
  struct Sample {
    TransferState transfer;
    Duration cpu_time{};  ///< of the whole process
  };

  HangReporter(RankSession& session, Inspector& inspector, RankOutput& output)
      : session_(session), inspector_(inspector), output_(output) {}

  /// Call for every message from the coordinator, before the session receives the message.
  void on_message(const ToRank& message, TimePoint now);
  void heartbeat(Sample sample, TimePoint now);

  /// "init", "shutdown" or "exit" while the rank waits for others there. Otherwise null.
  [[nodiscard]] const char* place() const;
  [[nodiscard]] contract::RankStatus status(TimePoint now) const;

 private:
  /// Returns whether any transfer or step has made progress since the last heartbeat.
  bool note_progress(TransferState transfer);
  void enforce_timeouts(bool moved);
  void watch_coordinator(const std::string& waits_in);
  [[nodiscard]] std::optional<Duration> silence_limit() const;
  [[nodiscard]] Failure blame_coordinator() const;
  void answer(const Probe& probe, TimePoint now);
  void inspect(TimePoint now);
  [[nodiscard]] const Request* blocking_request(TimePoint now) const;

  RankSession& session_;
  Inspector& inspector_;
  RankOutput& output_;

  int unanswered_ = 0;  // Heartbeats of waiting since the coordinator's last message.
  TransferState transfer_;
  uint64_t progress_ = 0;
  uint32_t stuck_ = 0;  // Heartbeats for which agreed operations have made no progress.
  Duration cpu_time_{};
  bool process_idle_ = false;
};

}  // namespace hvdrun::runtime
