#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "cli/commands/commands.h"
#include "cli/render/json_output.h"
#include "cli/render/record_text.h"
#include "cli/render/stacks_text.h"
#include "cli/render/status_text.h"
#include "launcher/record/job_choice.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::cli {
namespace {

/// Reports a launcher that does not answer, and still queries the others.
std::vector<launcher::JobStatus> query(const std::vector<int>& pids, const StatusOptions& options,
                                       bool& all_answered) {
  using enum launcher::StatusRequest;
  std::vector<launcher::JobStatus> jobs;
  for (const int pid : pids) {
    try {
      if (auto job = launcher::query_status(pid, options.stacks ? kStacks : kTable))
        jobs.push_back(std::move(*job));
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
         !read_file(sformat("/proc/{}/cmdline", pid)).value_or("").empty();  // Empty for a zombie.
}

std::string jobs_text(const std::vector<launcher::JobStatus>& jobs, const StatusOptions& options,
                      Format format) {
  if (format == Format::kJson) return status_json(jobs, options);
  std::string text = options.watch && ::isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : "";
  for (const launcher::JobStatus& job : jobs) {
    text += (options.stacks ? stacks_text : status_text)(job, options.all_ranks);
    if (options.watch || &job != &jobs.back()) text += "\n";
  }
  return text;
}

int show_running(std::optional<int> pid, const StatusOptions& options, Format format) {
  const std::vector<int> pids = pid ? std::vector{*pid} : launcher::running_launchers();
  bool all_answered = true;
  std::vector<launcher::JobStatus> jobs = query(pids, options, all_answered);
  const auto some_run = [&] { return !jobs.empty() || std::ranges::any_of(pids, is_launcher); };
  if (!some_run() && all_answered) {
    throw Error(
        sformat("you have no running job{} on this machine\n  Run this where you ran hvdrun, as "
                "the same user. `hvdrun status --recent` also lists jobs that have ended.",
                pid ? sformat(" with the process id {}", *pid) : ""));
  }
  if (jobs.empty() && all_answered && !options.watch) {
    throw Error(sformat("job {} has no ranks at the moment\n  --watch waits for them.", pids[0]));
  }
  for (; some_run(); jobs = query(pids, options, all_answered)) {
    if (!jobs.empty() && !write_all(STDOUT_FILENO, jobs_text(jobs, options, format))) break;
    if (!options.watch) break;
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  return all_answered ? 0 : 1;
}

int print(const std::string& text) { return write_all(STDOUT_FILENO, text) ? 0 : 1; }

int show_recent(const record::JobList& list, const StatusOptions& options, Format format) {
  for (const auto& [id, reason] : list.unreadable) launcher::announce("warning: " + reason);
  return print(format == Format::kJson ? records_json(list.jobs)
                                       : recent_text(list.jobs, options.all_ranks));
}

}  // namespace

int show_status(const Options& given, Format format) {
  const StatusOptions& options = given.status;
  if (options.recent && (options.stacks || options.watch)) {
    throw InputError("--recent shows records, and --stacks and --watch are for running ranks");
  }
  // These forms read no file, so they work while a file server hangs.
  const std::optional<int> pid = record::as_process_id(given.chosen_job);
  if (!options.recent && (pid || !given.chosen_job)) return show_running(pid, options, format);

  const auto list = record::list_jobs(record::RecordRoots::from(given.job.inherited_environment));
  if (!given.chosen_job) return show_recent(list, options, format);
  const record::FoundJob job = record::require_job(list, given.chosen_job);
  const record::LauncherProcess& process = job.record.launcher;
  const bool runs = job.state == record::JobState::kRunning;
  if (!options.recent && runs && process.is_local() && (job.record.started || options.watch)) {
    return show_running(process.pid, options, format);
  }
  if (!options.recent && runs && !process.is_local()) {
    launcher::announce(sformat("to see the ranks of this job, run this on {}", process.host));
  }
  return print(format == Format::kJson ? records_json({job}) : record_text(job));
}

}  // namespace hvdrun::cli
