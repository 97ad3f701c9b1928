#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "launcher/output/console.h"
#include "launcher/record/log_reader.h"

namespace hvdrun::cli {

/// Replays a job's log on a Console, so that it looks as it did on the launcher's terminal. It only
/// reads the job's files, and no faster than the Console's output is consumed. Use it from the
/// loop's thread.
class LogView {
 public:
  struct Choice {
    /// If it is unset, all ranks are shown.
    std::optional<std::vector<int>> ranks;
    /// Whether to include the ranks whose output the job's flags hid from the terminal.
    bool hidden_ranks = true;
    /// Whether to include the launcher's messages and mpirun's output.
    bool messages = true;
    bool follow = false;
    /// Shows only the last `tail` of the lines that the log already has.
    std::optional<int64_t> tail;
    bool announces_tail = false;
  };

  /// `done` is called with the job's latest record once the log has been passed to the Console. The
  /// loop's run() throws Error if the log cannot be read.
  LogView(EventLoop& loop, launcher::Console& console, record::FoundJob job, Choice choice,
          std::function<void(const record::FoundJob&)> done);

 private:
  void step();
  void refresh_job();
  void finish();
  void note_log_error();
  /// Whether the entry was written after this view was opened. Without `follow`, reading stops at
  /// such an entry, because a job may write faster than its log is read.
  [[nodiscard]] bool is_new(const record::LogEntry& entry) const;
  [[nodiscard]] bool wants(const record::LogEntry& entry) const;
  [[nodiscard]] int64_t count_lines() const;
  void take(record::LogEntry& entry);
  void skip(record::LogEntry& entry);
  void show_unfinished_lines();
  void show(record::LogEntry& entry);
  void note_gap(uint64_t next_position);

  launcher::Console& console_;
  record::FoundJob job_;
  const Choice choice_;
  std::function<void(const record::FoundJob&)> done_;
  record::LogReader reader_;
  Timer timer_;
  const double opened_ = record::wall_time();
  /// The Console's callback holds a weak_ptr to this, so that it does nothing once the view is
  /// gone.
  std::shared_ptr<LogView*> self_ = std::make_shared<LogView*>(this);
  uint64_t position_ = 0;  ///< The position of the next entry, unless entries were dropped.
  std::string last_message_;
  std::optional<TimePoint> unreadable_since_;
  std::string announced_error_;

  int64_t lines_to_skip_ = 0;
  /// While lines are skipped, the start of each stream's line that has not ended yet.
  std::map<std::tuple<bool, int, bool>, record::LogEntry> unfinished_;
};

}  // namespace hvdrun::cli
