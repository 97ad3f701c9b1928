#include "cli/commands/log_view.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "discovery/plan/rank_plan.h"

namespace hvdrun::cli {
namespace {

using namespace std::chrono_literals;
using record::JobState;
using record::LogEntry;
using Kind = LogEntry::Kind;

// A log on a file server is polled less often than a local log.
constexpr Duration kLocalPoll = 50ms;
constexpr Duration kRemotePoll = 500ms;
// A record can be unreadable for a moment, while it is replaced.
constexpr Duration kUnreadableLimit = 5s;

/// Returns the offset after the first line that ends at or after `from`, or npos. Each state of a
/// progress bar counts as a line.
size_t after_line(std::string_view text, size_t from) {
  for (size_t at = from; at < text.size(); ++at) {
    if (text[at] == '\n' || (text[at] == '\r' && text.substr(at + 1, 1) != "\n")) return at + 1;
  }
  return std::string_view::npos;
}

/// A message of the launcher counts as one line, so that it is never cut.
int64_t lines_in(const LogEntry& entry) {
  if (entry.kind == Kind::kMessage) return 1;
  int64_t lines = 0;
  for (size_t at = 0; (at = after_line(entry.text, at)) != std::string_view::npos;) ++lines;
  return lines;
}

/// Console::announce() adds the program's name and the newline again.
std::string bare_message(std::string line) {
  constexpr std::string_view kName = "hvdrun: ";
  if (const size_t at = line.find(kName); at != line.npos) line.erase(at, kName.size());
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

}  // namespace

LogView::LogView(EventLoop& loop, launcher::Console& console, record::FoundJob job, Choice choice,
                 std::function<void(const record::FoundJob&)> done)
    : console_(console),
      job_(std::move(job)),
      choice_(std::move(choice)),
      done_(std::move(done)),
      reader_(job_.folder),
      timer_(loop) {
  if (choice_.tail) lines_to_skip_ = std::max<int64_t>(count_lines() - *choice_.tail, 0);
  if (lines_to_skip_ > 0 && choice_.announces_tail) {
    console_.announce(sformat("leaving out {}; `hvdrun logs {}` has all",
                              count_of(lines_to_skip_, "earlier line"), job_.record.id));
  }
  timer_.after({}, [this] { step(); });
}

int64_t LogView::count_lines() const {
  int64_t lines = 0;
  record::LogReader reader(job_.folder);
  for (auto entries = reader.read(); !entries.empty(); entries = reader.read()) {
    for (const LogEntry& entry : entries) lines += wants(entry) ? lines_in(entry) : 0;
    if (is_new(entries.back())) break;
  }
  return lines;
}

void LogView::step() {
  std::vector<LogEntry> entries = reader_.read();
  for (LogEntry& entry : entries) take(entry);
  if (!entries.empty()) {
    if (!choice_.follow && is_new(entries.back())) return finish();
    return console_.flush([self = std::weak_ptr(self_)] {
      if (const auto alive = self.lock()) (*alive)->step();
    });
  }
  note_log_error();
  // The state was read before the log, so a job that was over then has no more output.
  if (!choice_.follow || job_.state != JobState::kRunning) return finish();
  timer_.after(job_.record.launcher.is_local() ? kLocalPoll : kRemotePoll, [this] {
    refresh_job();
    step();
  });
}

bool LogView::is_new(const LogEntry& entry) const {
  // Another machine's clock may be ahead.
  const double margin = job_.record.launcher.is_local() ? 0 : 60;
  return job_.state == JobState::kRunning && static_cast<double>(entry.time) > opened_ + margin;
}

void LogView::refresh_job() {
  auto job = job_.folder.read();
  if (!job) {
    unreadable_since_ = unreadable_since_.value_or(Clock::now());
    if (Clock::now() - *unreadable_since_ < kUnreadableLimit) return;
    throw Error(sformat("the job's record in {} is gone or damaged", job_.folder.path()));
  }
  unreadable_since_.reset();
  job_ = std::move(*job);
}

void LogView::finish() {
  show_unfinished_lines();
  console_.end_attempt();
  const record::JobRecord& record = job_.record;
  if (record.ended && record.output_bytes > position_) {
    note_gap(record.output_bytes);
    const bool was_shown = record.failure == last_message_;
    if (choice_.messages && !record.failure.empty() && !was_shown) console_.report(record.failure);
  }
  done_(job_);
}

void LogView::note_log_error() {
  const std::string& error = job_.record.log_error;
  if (std::exchange(announced_error_, error) == error || error.empty()) return;
  console_.announce(sformat("warning: the log in {} cannot be written{}: {}", job_.folder.path(),
                            job_.state == JobState::kRunning ? " at present" : "", error));
}

bool LogView::wants(const LogEntry& entry) const {
  const std::optional<int>& rank = entry.source.rank;
  if (entry.kind == Kind::kAttemptEnded) return true;
  if (!rank) return choice_.messages;
  if (*rank < 0 || *rank >= discovery::kMaxRanks) return false;
  if (choice_.ranks) return std::ranges::find(*choice_.ranks, *rank) != choice_.ranks->end();
  return choice_.hidden_ranks || !entry.source.hidden;
}

void LogView::take(LogEntry& entry) {
  if (entry.position > position_) note_gap(entry.position);
  position_ = entry.position + entry.text.size();
  if (entry.kind == Kind::kMessage) last_message_ = bare_message(entry.text);
  if (!wants(entry)) return;
  lines_to_skip_ > 0 ? skip(entry) : show(entry);
}

void LogView::skip(LogEntry& entry) {
  const record::LogSource source = entry.source;
  size_t start = 0;
  if (entry.kind == Kind::kOutput) {
    for (size_t end = 0;
         lines_to_skip_ > 0 && (end = after_line(entry.text, start)) != std::string::npos;) {
      start = end;
      --lines_to_skip_;
    }
    LogEntry& line = unfinished_[{source.is_helper, source.process, source.is_stderr}];
    entry.text = (start == 0 ? line.text : "") + entry.text.substr(start);
    // Only the end of an endless line is kept.
    if (entry.text.size() > 2 * record::kLongestEntryText) {
      entry.text.erase(0, entry.text.size() - record::kLongestEntryText);
    }
    line = std::move(entry);
  } else if (entry.kind == Kind::kMessage) {
    --lines_to_skip_;
  } else {
    std::erase_if(unfinished_, [&](const auto& line) {
      const record::LogSource& own = line.second.source;
      return entry.kind == Kind::kAttemptEnded ||
             (own.is_helper == source.is_helper && own.process == source.process);
    });
  }
  if (lines_to_skip_ == 0) show_unfinished_lines();
}

void LogView::show_unfinished_lines() {
  for (auto& [stream, line] : std::exchange(unfinished_, {})) show(line);
}

void LogView::show(LogEntry& entry) {
  using protocol::ProcessId;
  const record::LogSource& source = entry.source;
  const ProcessId id =
      source.is_helper ? ProcessId::helper(source.process) : ProcessId::rank(source.process);
  if (source.rank) console_.open(*source.rank + 1);
  console_.set_time(entry.time);
  switch (entry.kind) {
    case Kind::kOutput: {
      const auto stream = source.is_stderr ? protocol::Stream::kStderr : protocol::Stream::kStdout;
      return console_.write({id, stream, std::move(entry.text)}, source.rank, [] {});
    }
    case Kind::kMessage:
      return console_.announce(bare_message(entry.text));
    case Kind::kProcessEnded:
      return console_.end_lines(id, source.rank);
    case Kind::kAttemptEnded:
      return console_.end_attempt();
  }
}

void LogView::note_gap(uint64_t next_position) {
  // What follows the gap must not be joined to a line from before it.
  unfinished_.clear();
  if (lines_to_skip_ > 0) return;
  console_.end_attempt();
  console_.announce(
      sformat("{} of output were dropped here, to keep the logs within their limits or because "
              "the disk did not take them",
              count_of(next_position - position_, "byte")));
}

}  // namespace hvdrun::cli
