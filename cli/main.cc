#include <unistd.h>

#include <exception>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/planning.h"
#include "cli/options/command_line.h"
#include "cli/render/help.h"
#include "launcher/protocol/environment.h"
#include "launcher/run/run_job.h"
#include "launcher/spec/wording.h"

namespace hvdrun::cli {
namespace {

int print(const Outcome& outcome) {
  // It is not an error if the reader, such as `head`, closes the pipe early.
  if (!write_all(STDOUT_FILENO, outcome.output) && errno != EPIPE) {
    throw_errno("cannot write the output");
  }
  return outcome.status;
}

/// `hvdrun check` and --dry-run do not wait for other copies.
Outcome look_at_own_node(launcher::JobSpec job, const Options& options, Format format) {
  if (!job.join->refusal.empty()) throw InputError(job.join->refusal);
  if (job.transport.slurm.groups.empty()) {
    launcher::announce(sformat("this covers one of the job's {} nodes", job.join->max_copies));
    job.num_proc.reset();
    job.elastic.reset();
  }
  return options.dry_run ? dry_run(as_it_starts(job), format) : check(as_it_starts(job), format);
}

/// Runs one of the commands that take the job's flags.
int run_on_job(const CommandLine& line, Format format) {
  const Options& options = line.options();
  const JobRequest request = line.request();
  configure_log(request.log_level, request.log_with_time);
  for (const std::string& warning : request.warnings) log(LogLevel::kWarning, "{}", warning);

  const launcher::JobSpec& job = request.job;
  if (options.check_build) return print(check_build(job));
  if (job.join && (options.dry_run || options.subcommand == Subcommand::kCheck)) {
    return print(look_at_own_node(job, options, format));
  }
  if (job.join && options.python_call) {
    throw InputError(sformat(
        "hvdrun.run was called on each of {} nodes, and only one could get the results\n  Call it "
        "once, or put `hvdrun` in front of the program.",
        job.join->max_copies));
  }
  if (options.dry_run) return print(dry_run(as_it_starts(job), format));
  if (options.subcommand == Subcommand::kCheck) return print(check(as_it_starts(job), format));
  if (options.subcommand == Subcommand::kBench) return launch(bench_job(job, format), options);
  if (format == Format::kJson) {
    throw InputError("--json goes with `hvdrun check`, `hvdrun bench` or --dry-run");
  }
  return launch(job, options);
}

int run(std::span<const std::string> words) {
  const CommandLine line(words, protocol::own_environment());
  if (words.empty()) {
    write_all(STDERR_FILENO, usage_text(line.command()) + "\n`hvdrun --help` lists the flags.\n");
    return kBadInputStatus;
  }
  const Options& options = line.options();
  if (options.help) return print({help_text(line.command())});
  if (options.version) return print({HVDRUN_VERSION "\n"});
  const Format format = options.json ? Format::kJson : Format::kText;
  if (options.subcommand == Subcommand::kStatus) return show_status(options, format);
  if (options.subcommand == Subcommand::kAttach) return attach(options);
  if (options.subcommand == Subcommand::kLogs) return show_logs(options);
  if (options.subcommand == Subcommand::kStop) return stop_job(options);
  return run_on_job(line, format);
}

}  // namespace
}  // namespace hvdrun::cli

int main(int argc, char** argv) {
  using namespace hvdrun;
  try {
    return cli::run(std::vector<std::string>(argv + (argc > 0), argv + argc));
  } catch (const std::exception& error) {
    launcher::announce(error.what());
    return launcher::status_for(error);
  }
}
