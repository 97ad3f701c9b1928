#include "cli/commands/prompt_only.h"

#include <csignal>

#include "base/format.h"
#include "launcher/debug/attached_prompt.h"
#include "launcher/record/job_choice.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/start_failure.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::cli {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(100);

/// `word` is the job's id, or its launcher's process id.
std::optional<record::LauncherProcess> find_launcher(const std::string& word) {
  for (const int pid : launcher::running_launchers()) {
    auto process = record::LauncherProcess::find(pid);
    if (word == std::to_string(pid)) return process;
    try {
      const auto status = launcher::query_status(pid, launcher::StatusRequest::kTable);
      if (status && status->label.id == word) return process;
    } catch (const Error&) {
      continue;  // The launcher is suspended, so it cannot serve a prompt.
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> attach_to_prompt_only(const Options& options) {
  const auto& environment = options.job.inherited_environment;
  const std::optional<std::string>& word = options.chosen_job;
  if (!word ||
      record::choose_job(record::list_jobs(record::RecordRoots::from(environment)), word)) {
    return std::nullopt;
  }
  const auto process = find_launcher(*word);
  if (!process) return std::nullopt;

  launcher::prepare_process();
  const launcher::JobSpec spec{.inherited_environment = environment};
  EventLoop loop;
  int status = launcher::kHostFailureStatus;
  launcher::Console console(loop, spec, [&] { loop.stop(); });
  console.announce(
      sformat("job {} has no record here, so only its debugger's prompt is shown", *word));
  debug::AttachedPrompt prompt(loop, console, process->pid);
  const SignalWatcher signals(loop, {SIGINT}, [&](int) {
    if (prompt.interrupt()) return;
    status = 128 + SIGINT;
    loop.stop();
  });
  Timer timer(loop);
  const std::function<void()> watch = [&] {
    if (process->is_alive()) return timer.after(kPollInterval, watch);
    console.announce(sformat("job {} has ended, and its status is not known here", *word));
    console.flush([&] { loop.stop(); });
  };
  watch();
  loop.run();
  return status;
}

}  // namespace hvdrun::cli
