#include <algorithm>
#include <csignal>
#include <functional>
#include <thread>

#include "base/format.h"
#include "cli/commands/commands.h"
#include "launcher/record/job_choice.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::cli {
namespace {

using namespace std::chrono_literals;
using launcher::announce;
using record::FoundJob;
using record::JobState;

constexpr Duration kFirstReminder = 5s;
constexpr Duration kReminderInterval = 30s;
// The launcher takes two SIGINTs that are closer than 200 ms for one key press.
constexpr Duration kKillInterval = 300ms;

/// Polls `runs` every `pause` until it returns false, and prints a reminder now and then.
void wait_while(const std::function<bool()>& runs, Duration pause, const std::string& label,
                bool kills) {
  for (TimePoint remind_at = Clock::now() + kFirstReminder; runs();) {
    std::this_thread::sleep_for(pause);
    if (Clock::now() < remind_at) continue;
    remind_at += kReminderInterval;
    announce(sformat("waiting for job {} to end{}", label,
                     kills ? "" : "; `hvdrun stop --kill` cuts its grace time short"));
  }
}

void stop_here(const record::LauncherProcess& process, const std::string& label, bool kills) {
  process.send(SIGTERM);
  process.send(SIGCONT);  // It may be suspended.
  TimePoint signalled = Clock::now();
  const auto runs = [&] {
    if (kills && Clock::now() - signalled >= kKillInterval) {
      process.send(SIGINT);
      signalled = Clock::now();
    }
    return process.is_alive();
  };
  wait_while(runs, 20ms, label, kills);
}

void stop_elsewhere(const FoundJob& job, bool kills) {
  job.folder.request(kills ? record::StopRequest::kKill : record::StopRequest::kStop);
  const auto runs = [&] {
    const auto now = job.folder.read();
    return now && now->state == JobState::kRunning;
  };
  wait_while(runs, 250ms, record::job_label(job.record), kills);
}

/// For a launcher that could keep no record. Returns false if `pid` is not a launcher's.
bool stop_unrecorded(int pid, bool kills) {
  // Identify the process first, so that a later process that reuses the pid is not signalled.
  const auto process = record::LauncherProcess::find(pid);
  const std::vector<int> launchers = launcher::running_launchers();
  if (!process || !std::ranges::binary_search(launchers, pid)) return false;
  stop_here(*process, std::to_string(pid), kills);
  announce(sformat("job {} has ended", pid));
  return true;
}

int report(const FoundJob& job, bool was_running) {
  const std::string label = record::job_label(job.record);
  if (job.state == JobState::kEnded) {
    // The first line of the failure block only says that the job was stopped.
    const std::string& failure = job.record.failure;
    announce(
        sformat("job {} {} ended, with status {}{}", label, was_running ? "has" : "had already",
                job.record.status,
                job.record.stopped ? failure.substr(launcher::first_line(failure).size()) : ""));
    return 0;
  }
  announce(sformat("job {} is lost: {}", label, record::describe_loss(job)));
  return job.state == JobState::kSilent ? launcher::kHostFailureStatus : 0;
}

}  // namespace

int stop_job(const Options& options) {
  const auto list = record::list_jobs(record::RecordRoots::from(options.job.inherited_environment));
  const auto chosen = record::choose_job(list, options.chosen_job);
  if (!chosen || chosen->state != JobState::kRunning) {
    const auto pid = record::as_process_id(options.chosen_job);
    if (pid && stop_unrecorded(*pid, options.kill)) return 0;
    if (!options.chosen_job) {
      throw Error("you have no running job\n  `hvdrun status --recent` lists your jobs.");
    }
  }
  const FoundJob job = record::require_job(list, options.chosen_job);
  // A silent launcher may only be suspended, and will see the request when it resumes.
  if (job.state != JobState::kRunning && job.state != JobState::kSilent) return report(job, false);
  if (job.record.launcher.is_local()) {
    stop_here(job.record.launcher, record::job_label(job.record), options.kill);
  } else {
    stop_elsewhere(job, options.kill);
  }
  const auto last = job.folder.read();
  if (!last) throw Error(sformat("the job's record in {} is gone or damaged", job.folder.path()));
  return report(*last, true);
}

}  // namespace hvdrun::cli
