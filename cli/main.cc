#include <unistd.h>

#include <exception>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/planning.h"
#include "cli/python_call.h"
#include "cli/request.h"
#include "cli/status.h"
#include "launcher/protocol/environment.h"
#include "launcher/run/run_job.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::cli {
namespace {

int print(const Outcome& outcome) {
  // A reader that has seen enough, such as `head`, is no fault.
  if (!write_all(STDOUT_FILENO, outcome.output) && errno != EPIPE) {
    throw_errno("cannot write the output");
  }
  return outcome.status;
}

Request announce(Request request) {
  configure_log(request.log_level, request.log_with_time);
  for (const std::string& warning : request.warnings) log(LogLevel::kWarning, "{}", warning);
  return request;
}

int launch(const Arguments& arguments, const launcher::JobSpec& job) {
  if (job.command.empty()) {
    throw InputError("no program to run\n  Name it after the flags: hvdrun -np 2 python train.py");
  }
  rendezvous::Store store;
  const auto folder = arguments.value("--python-call");
  if (folder) offer_function(*folder, store);
  const int status = launcher::run_job(job, store);
  if (folder) collect_results(store, *folder);
  return status;
}

int run(std::span<const std::string> words) {
  if (words.empty()) {
    write_all(STDERR_FILENO, usage_text() + "\n`hvdrun --help` lists the flags.\n");
    return kBadInputStatus;
  }
  if (words[0] == "status") return show_status(words.subspan(1));
  const bool checks = words[0] == "check";
  const bool benches = words[0] == "bench";
  const Arguments arguments(words.subspan(checks || benches ? 1 : 0));
  if (arguments.has("--help")) return print({help_text()});
  if (arguments.has("--version")) return print({HVDRUN_VERSION "\n"});

  const Request request = announce(make_request(arguments, protocol::own_environment()));
  const Format format = arguments.has("--json") ? Format::kJson : Format::kText;
  if (arguments.has("--check-build")) return print(check_build(request.job));
  if (arguments.has("--dry-run")) return print(dry_run(as_it_starts(request.job), format));
  if (checks) return print(check(as_it_starts(request.job), format));
  if (benches) return launch(arguments, bench_job(request.job, format));
  if (format == Format::kJson) {
    throw InputError("--json goes with `hvdrun check`, `hvdrun bench` or --dry-run");
  }
  return launch(arguments, request.job);
}

int status_for(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const launcher::StartFailure*>(&error)) {
    return failure->status();
  }
  return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInputStatus : 1;
}

}  // namespace
}  // namespace hvdrun::cli

int main(int argc, char** argv) {
  using namespace hvdrun;
  try {
    return cli::run(std::vector<std::string>(argv + (argc > 0), argv + argc));
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, sformat("hvdrun: {}\n", error.what()));
    return cli::status_for(error);
  }
}
