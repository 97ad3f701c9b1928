#include "launcher/run/run_job.h"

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

Outcome run_own_part(const JobSpec& spec, rendezvous::Store& store) {
  if (!spec.join) return Job(spec, store, std::nullopt).run();
  auto part = lead_or_follow(spec, handled_signals());
  if (auto* port = std::get_if<net::Listener>(&part))
    return Job(spec, store, std::move(*port)).run();
  const Outcome& outcome = std::get<Outcome>(part);
  if (!outcome.report.empty()) announce(outcome.report);
  return outcome;
}

}  // namespace

int run_job(const JobSpec& spec, rendezvous::Store& store) {
  const std::vector<std::string> words = program_words(spec);
  if (words.empty() || words[0].empty()) {
    throw InputError("no program to run\n  Name one, as in: hvdrun -np 2 python train.py");
  }
  prepare_process();
  const auto path = spec.inherited_environment.find("HVDRUN_TERMINATION_LOG");
  const auto leave_last_words = [&](std::string_view text) {
    write_termination_log(sformat("hvdrun: {}\n", text),
                          path != spec.inherited_environment.end() ? path->second : "");
  };
  try {
    const Outcome outcome = run_own_part(spec, store);
    if (!outcome.report.empty()) leave_last_words(outcome.report);
    write_error_file(spec, outcome);
    collect_children();
    return outcome.status;
  } catch (const Error& error) {
    leave_last_words(error.what());
    const bool is_bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
    write_error_file(spec, {is_bad_input ? kBadInputStatus : 1, error.what()});
    collect_children();
    throw;
  }
}

}  // namespace hvdrun::launcher
