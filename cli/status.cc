#include "cli/status.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "base/text.h"
#include "cli/json_output.h"
#include "cli/table.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kMostRows = 24;
constexpr std::string_view kUsage = R"(Usage: hvdrun status [--json] [--watch] [--all] [PID]

Shows the jobs that you have started from this machine, or the one whose
launcher has that process id.

  --json    Print JSON; with --watch, one document to a line.
  --watch   Repeat every 2 seconds, until the jobs have ended.
  --all     List every rank of a large job.
)";

struct Options {
  bool json = false;
  bool watch = false;
  bool all_ranks = false;
  bool help = false;
  std::optional<int> pid;
};

Options parse(std::span<const std::string> words) {
  Options options;
  for (const std::string& word : words) {
    const bool is_number = !word.empty() && word.size() < 10 &&
                           word.find_first_not_of("0123456789") == std::string::npos;
    if (word == "--json") {
      options.json = true;
    } else if (word == "--watch") {
      options.watch = true;
    } else if (word == "--all") {
      options.all_ranks = true;
    } else if (word == "-h" || word == "--help") {
      options.help = true;
    } else if (is_number && !options.pid) {
      options.pid = std::stoi(word);
    } else {
      throw InputError(
          sformat("status does not take '{}'\n  {}", word, kUsage.substr(0, kUsage.find('\n'))));
    }
  }
  return options;
}

std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

Row row_of(int rank, const launcher::RankRow& row, bool straggles) {
  Row cells{sformat("{}{}", rank, straggles ? " *" : ""), row.host};
  if (!row.status) {
    cells.emplace_back("no answer: stopped, or not between hvdrun's init and shutdown");
    return cells;
  }
  const contract::RankStatus& status = *row.status;
  const double share =
      status.running_seconds > 0 ? 100 * status.waited_seconds / status.running_seconds : 0;
  cells.insert(cells.end(),
               {status.device, std::to_string(status.operations),
                sformat("{:.1f} s ({:.0f}%)", status.waited_seconds, share),
                status.waiting_in.empty() ? "running"
                                          : sformat("{:.1f} s in {}", status.waiting_seconds,
                                                    printable(status.waiting_in))});
  return cells;
}

/// Stragglers first, then the silent, then the first few.
std::vector<int> ranks_to_show(const launcher::JobStatus& job, const std::vector<int>& stragglers,
                               size_t most) {
  std::vector<int> ranks(job.ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(i);
  const auto rest = std::stable_partition(ranks.begin(), ranks.end(), [&](int rank) {
    return std::binary_search(stragglers.begin(), stragglers.end(), rank);
  });
  std::stable_partition(rest, ranks.end(), [&](int rank) { return !job.ranks[rank].status; });
  ranks.resize(std::min(most, ranks.size()));
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

/// One launcher that does not answer hides no other.
std::vector<launcher::JobStatus> query(const std::vector<int>& pids, bool& all_answered) {
  std::vector<launcher::JobStatus> jobs;
  for (const int pid : pids) {
    try {
      if (auto job = launcher::query_status(pid)) jobs.push_back(std::move(*job));
    } catch (const Error& error) {
      launcher::announce(error.what());
      all_answered = false;
    }
  }
  return jobs;
}

/// A launcher has no status to give while it reaches its hosts, at first and after a restart.
bool is_launcher(int pid) {
  struct stat process{};
  return ::stat(sformat("/proc/{}", pid).c_str(), &process) == 0 && process.st_uid == ::geteuid() &&
         read_file(sformat("/proc/{}/comm", pid)) == read_file("/proc/self/comm") &&
         !read_file(sformat("/proc/{}/cmdline", pid)).value_or("").empty();  // as a zombie's is
}

std::string jobs_text(const std::vector<launcher::JobStatus>& jobs, const Options& options) {
  if (options.json) return status_json(jobs, options.watch);
  std::string text = options.watch && ::isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : "";
  for (const launcher::JobStatus& job : jobs) {
    text +=
        status_text(job, options.all_ranks) + (options.watch || &job != &jobs.back() ? "\n" : "");
  }
  return text;
}

}  // namespace

std::string status_text(const launcher::JobStatus& job, bool all_ranks) {
  const std::vector<int> stragglers = launcher::stragglers_of(job);
  const std::vector<int> shown = ranks_to_show(job, stragglers, all_ranks ? SIZE_MAX : kMostRows);
  std::vector<Row> rows{{"RANK", "HOST", "DEVICE", "OPERATIONS", "WAITED", "NOW"}};
  for (const int rank : shown) {
    rows.push_back(row_of(rank, job.ranks[rank],
                          std::binary_search(stragglers.begin(), stragglers.end(), rank)));
  }
  std::string text =
      sformat("job {}: {}, {}, running for {:.0f} s\n{}", job.pid, printable(job.program),
              count_of(job.ranks.size(), "rank"), job.running_seconds, table_text(rows));
  if (shown.size() < job.ranks.size())
    text += sformat("and {} more; --all lists them\n", job.ranks.size() - shown.size());
  if (!stragglers.empty())
    text +=
        sformat("* {}: the other ranks wait for these\n", count_of(stragglers.size(), "straggler"));
  return text;
}

int show_status(std::span<const std::string> words) {
  const Options options = parse(words);
  if (options.help) return write_all(STDOUT_FILENO, kUsage) ? 0 : 1;
  const std::vector<int> pids =
      options.pid ? std::vector{*options.pid} : launcher::running_launchers();
  bool all_answered = true;
  std::vector<launcher::JobStatus> jobs = query(pids, all_answered);
  const auto some_run = [&] { return !jobs.empty() || std::ranges::any_of(pids, is_launcher); };
  if (!some_run() && all_answered) {
    throw Error(
        sformat("you have no running job{} on this machine\n  Run this where you ran hvdrun, as "
                "the same user.",
                options.pid ? sformat(" with the process id {}", *options.pid) : ""));
  }
  if (jobs.empty() && all_answered && !options.watch) {
    throw Error(sformat("job {} has no ranks at the moment\n  --watch waits for them.", pids[0]));
  }
  for (; some_run(); jobs = query(pids, all_answered)) {
    if (!jobs.empty() && !write_all(STDOUT_FILENO, jobs_text(jobs, options))) break;
    if (!options.watch) break;
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  return all_answered ? 0 : 1;
}

}  // namespace hvdrun::cli
