#include "cli/render/record_text.h"

#include <ctime>

#include "base/format.h"
#include "base/plain_text.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "cli/render/table.h"
#include "launcher/record/job_choice.h"

namespace hvdrun::cli {
namespace {

using record::FoundJob;
using record::JobState;

constexpr size_t kMostRecordRows = 20;
constexpr size_t kCommandColumn = 48;

std::string time_text(double seconds) {
  const auto time = static_cast<std::time_t>(seconds);
  std::tm parts{};
  ::localtime_r(&time, &parts);
  char text[64];
  return {text, std::strftime(text, sizeof text, "%F %T", &parts)};
}

/// From the launch to the end, or to now. A lost job counts until it was last seen.
std::string duration_text(const FoundJob& job) {
  const double end = job.state == JobState::kRunning ? record::wall_time() : job.last_seen;
  const auto seconds = static_cast<int64_t>(std::max(end - job.record.launched, 0.0));
  return sformat("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string state_with_status(const FoundJob& job) {
  const bool has_status = job.record.ended && job.record.status != 0;
  return state_word(job) + (has_status ? sformat(" ({})", job.record.status) : "");
}

/// Returns the text as one line without terminal control characters.
std::string one_line(const std::string& text) {
  return join(split_copy(plain_text(text), "\n\t"), " ");
}

std::string command_text(const record::JobRecord& record) {
  std::vector<std::string> words;
  words.reserve(record.command.size());
  for (const std::string& word : record.command) {
    const bool is_plain =
        !word.empty() && word.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}#~!") == word.npos;
    words.push_back(is_plain ? word : shell_quote(word));
  }
  return one_line(join(words, " "));
}

std::string shortened(std::string text) {
  if (text.size() <= kCommandColumn) return text;
  size_t end = kCommandColumn - 3;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Keeps a UTF-8 character whole.
  return text.replace(end, text.npos, "...");
}

}  // namespace

std::string state_word(const FoundJob& job) {
  if (job.state == JobState::kRunning) return job.record.started ? "running" : "starting";
  if (job.state != JobState::kEnded) return "lost";
  if (job.record.status == 0) return "succeeded";
  return job.record.stopped ? "stopped" : "failed";
}

std::string recent_text(const std::vector<FoundJob>& jobs, bool all) {
  std::vector<Row> rows{{"JOB", "NAME", "STATE", "LAUNCHED", "TIME", "RANKS", "HOSTS", "COMMAND"}};
  for (const FoundJob& job : jobs) {
    if (!all && rows.size() > kMostRecordRows && job.state != JobState::kRunning) continue;
    const record::JobRecord& record = job.record;
    rows.push_back({record.id, record.name.empty() ? "-" : record.name, state_with_status(job),
                    time_text(record.launched), duration_text(job), std::to_string(record.ranks),
                    record.hosts.empty() ? "-" : short_list(record.hosts, 2),
                    shortened(command_text(record))});
  }
  const size_t left_out = jobs.size() + 1 - rows.size();
  return table_text(rows) +
         (left_out > 0 ? sformat("and {} more; --all lists them\n", left_out) : "");
}

std::string record_text(const FoundJob& job) {
  const record::JobRecord& record = job.record;
  std::vector<Row> rows{
      {"command", command_text(record)},
      {"folder", one_line(record.directory)},
      {"hosts", record.hosts.empty() ? "-" : short_list(record.hosts, 16)},
      {"ranks", std::to_string(record.ranks)},
      {"restarts", std::to_string(record.restarts)},
      {"launcher", sformat("process {} on {}", record.launcher.pid, record.launcher.host)},
      {"launched", time_text(record.launched)}};
  if (record.started) rows.push_back({"started", time_text(*record.started)});
  if (record.ended) rows.push_back({"ended", time_text(*record.ended)});
  rows.push_back({"time", duration_text(job)});
  const bool is_lost = job.state != JobState::kRunning && job.state != JobState::kEnded;
  const std::string ending = is_lost ? record::describe_loss(job) : plain_text(record.failure);
  return sformat("job {}: {}\n{}{}", record::job_label(record), state_with_status(job),
                 table_text(rows), ending.empty() ? "" : "\n" + ending + "\n");
}

}  // namespace hvdrun::cli
