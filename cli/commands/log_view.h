#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "launcher/output/console.h"
#include "launcher/record/log_reader.h"

namespace hvdrun::cli {

/// Shows a job's log on a Console, as the launcher's own showed the output. It only reads the
/// job's files, at the pace of the Console's reader. Use it from the loop's thread.
class LogView {
 public:
  struct Choice {
    /// Nothing stands for all ranks.
    std::optional<std::vector<int>> ranks;
    /// Also the ranks that the job's own flags kept off the terminal.
    bool hidden_ranks = true;
    /// The launcher's messages, and what mpirun printed.
    bool messages = true;
    bool follow = false;
    /// Leaves out all but so many of the lines that the log has now.
    std::optional<int64_t> tail;
    bool announces_tail = false;
  };

  /// `done` gets the job as it was last read, once the log has been given to the Console. The
  /// loop's run() throws Error if the log cannot be read.
  LogView(EventLoop& loop, launcher::Console& console, record::FoundJob job, Choice choice,
          std::function<void(const record::FoundJob&)> done);

 private:
  void step();
  void refresh_job();
  void finish();
  void note_log_error();
  /// Whether the entry came after this view was opened. A job may write faster than it is read.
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
  /// Guards the callback that the Console holds.
  std::shared_ptr<LogView*> self_ = std::make_shared<LogView*>(this);
  uint64_t position_ = 0;  ///< That of the next entry, if none was dropped.
  std::string last_message_;
  std::optional<TimePoint> unreadable_since_;
  std::string announced_error_;

  int64_t lines_to_skip_ = 0;
  /// While lines are skipped, the start of each stream's line that has not ended yet.
  std::map<std::tuple<bool, int, bool>, record::LogEntry> unfinished_;
};

}  // namespace hvdrun::cli
