// `hvdrun attach` and `hvdrun logs`, which differ in their defaults and their exit status.

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "cli/commands/commands.h"
#include "cli/commands/log_view.h"
#include "cli/commands/prompt_only.h"
#include "launcher/debug/attached_prompt.h"
#include "launcher/record/job_choice.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::cli {
namespace {

using record::FoundJob;
using record::JobState;

constexpr int64_t kLinesOnATerminal = 1000;
// How long the remaining output may wait for its reader after Ctrl-C.
constexpr auto kLastFlush = std::chrono::milliseconds(500);

FoundJob job_to_view(const Options& options) {
  const auto list = record::list_jobs(record::RecordRoots::from(options.job.inherited_environment));
  FoundJob job = record::require_job(list, options.chosen_job);
  const record::JobRecord& record = job.record;
  if (!options.chosen_job && list.jobs.size() > 1) {
    launcher::announce(
        sformat("this is job {}, {}", record::job_label(record),
                job.state == JobState::kRunning ? "which is running" : "the latest"));
  }
  // A running job may still gain ranks, so it gets only a warning.
  const auto& ranks = options.view.ranks;
  if (ranks && record.ranks > 0 && std::ranges::min(*ranks) >= record.ranks) {
    const std::string problem =
        sformat("--rank: the last rank of job {} is {}", record.id, record.ranks - 1);
    if (job.state != JobState::kRunning) throw InputError(problem);
    launcher::announce("warning: " + problem);
  }
  return job;
}

/// Shows one job on a Console, until the job's log ends or the user leaves.
class Viewer {
 public:
  Viewer(const Options& options, const FoundJob& job, LogView::Choice choice)
      : spec_{.inherited_environment = options.job.inherited_environment,
              .output = {.prefix = job.record.prefix && !options.view.no_prefix,
                         .timestamps = job.record.timestamps || options.view.timestamps}},
        id_(job.record.id),
        attached_(options.subcommand == Subcommand::kAttach),
        signals_(loop_, {SIGINT}, [this](int) { on_interrupt(); }),
        console_(loop_, spec_, [this] { leave(attached_ ? 128 + SIGPIPE : 0); }) {
    view_.emplace(loop_, console_, job, std::move(choice),
                  [this](const FoundJob& last) { on_end(last); });
    if (attached_ && job.record.launcher.is_alive())
      prompt_.emplace(loop_, console_, job.record.launcher.pid);
  }

  int run() {
    loop_.run();
    return status_ == 0 && console_.lost_output() ? 1 : status_;
  }

 private:
  void on_end(const FoundJob& job) {
    prompt_.reset();
    int status = attached_ ? job.record.status : 0;
    if (job.state != JobState::kRunning && job.state != JobState::kEnded) {
      console_.announce(sformat("job {} is lost: {}", id_, record::describe_loss(job)));
      if (attached_) status = launcher::kHostFailureStatus;
    }
    ended_ = true;
    console_.flush([this, status] { leave(status); });
  }

  void on_interrupt() {
    if (prompt_ && prompt_->interrupt()) return;
    prompt_.reset();
    view_.reset();
    console_.end_attempt();
    if (attached_ && !ended_) {
      console_.announce(sformat("left the job as it is; `hvdrun stop {}` ends it", id_));
    }
    const auto go = [this] { leave(128 + SIGINT); };
    console_.flush(go);
    timer_.after(kLastFlush, go);
  }

  void leave(int status) {
    status_ = status;
    loop_.stop();
  }

  const launcher::JobSpec spec_;
  const std::string id_;
  const bool attached_;
  EventLoop loop_;
  SignalWatcher signals_;
  launcher::Console console_;
  Timer timer_{loop_};
  std::optional<LogView> view_;
  std::optional<debug::AttachedPrompt> prompt_;
  bool ended_ = false;
  int status_ = 0;
};

int view(const Options& options, LogView::Choice choice) {
  launcher::prepare_process();
  if (choice.tail == INT64_MAX) choice.tail.reset();
  return Viewer(options, job_to_view(options), std::move(choice)).run();
}

}  // namespace

int attach(const Options& options) {
  if (const auto status = attach_to_prompt_only(options)) return *status;
  const ViewOptions& asked = options.view;
  const bool shortens = !asked.tail && ::isatty(STDOUT_FILENO) != 0;
  return view(options, {.ranks = asked.ranks,
                        .hidden_ranks = false,
                        .follow = true,
                        .tail = shortens ? kLinesOnATerminal : asked.tail,
                        .announces_tail = shortens});
}

int show_logs(const Options& options) {
  const ViewOptions& asked = options.view;
  return view(
      options,
      {.ranks = asked.ranks, .messages = !asked.ranks, .follow = asked.follow, .tail = asked.tail});
}

}  // namespace hvdrun::cli
