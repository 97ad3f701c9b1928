#include "launcher/run/run_job.h"

#include <unistd.h>

#include "base/format.h"
#include "launcher/job/error_file.h"
#include "launcher/join/follower.h"
#include "launcher/run/job.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/own_container.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

Outcome run_own_part(const JobSpec& spec, rendezvous::Store& store, History& history) {
  std::optional<net::Listener> port;
  if (spec.join) {
    auto part = lead_or_follow(spec, handled_signals());
    if (const auto* outcome = std::get_if<Outcome>(&part)) {
      if (!outcome->report.empty()) announce(outcome->report);
      return *outcome;
    }
    port = std::get<net::Listener>(std::move(part));
  }
  history.begin();
  return Job(spec, store, history, std::move(port)).run();
}

void require_detachable(const JobSpec& spec) {
  if (spec.join) {
    throw InputError(
        sformat("--detach needs one hvdrun that reaches all hosts, and this is one of {} copies\n  "
                "Name the hosts with -H, or leave the copies to a scheduler or to nohup.",
                spec.join->max_copies));
  }
  if (::getpid() == 1) {
    throw InputError(
        "--detach would end this container, and the job with it\n  Detach the container instead.");
  }
}

}  // namespace

int run_job(const JobSpec& spec, rendezvous::Store& store, const RunOptions& options) {
  const std::vector<std::string> words = program_words(spec);
  if (words.empty() || words[0].empty()) {
    throw InputError("no program to run\n  Name one, as in: hvdrun -np 2 python train.py");
  }
  if (options.detach) require_detachable(spec);
  prepare_process();
  History history(spec, options);
  Outcome outcome;
  try {
    outcome = run_own_part(spec, store, history);
  } catch (const std::exception& error) {
    outcome = {status_for(error), error.what()};
    announce(outcome.report);
    history.finish(outcome, 0);
  }
  if (!outcome.report.empty()) {
    const auto path = spec.inherited_environment.find("HVDRUN_TERMINATION_LOG");
    write_termination_log(sformat("hvdrun: {}\n", outcome.report),
                          path != spec.inherited_environment.end() ? path->second : "");
  }
  write_error_file(spec, outcome);
  collect_children();
  return outcome.status;
}

int status_for(const std::exception& error) {
  if (const auto* failure = dynamic_cast<const StartFailure*>(&error)) return failure->status();
  return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInputStatus : 1;
}

}  // namespace hvdrun::launcher
