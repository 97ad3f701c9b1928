#include "launcher/run/history.h"

#include <unistd.h>

#include <filesystem>

#include "base/log.h"
#include "base/message_file.h"
#include "launcher/protocol/mpi_plan.h"
#include "launcher/record/masked_command.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::launcher {
namespace {

using Kind = record::LogEntry::Kind;

record::JobRecord first_record(const JobSpec& spec, const RunOptions& options) {
  std::error_code ignored;
  record::JobRecord record{.id = record::make_job_id(),
                           .name = options.name,
                           .command = record::masked_command(spec.command),
                           .directory = std::filesystem::current_path(ignored),
                           .detached = options.detach,
                           .prefix = spec.output.prefix,
                           .timestamps = spec.output.timestamps};
  for (const discovery::Host& host : spec.hosts) record.hosts.push_back(host.name);
  return record;
}

record::LogSource source_of(protocol::ProcessId id, std::optional<int> rank) {
  return {.is_helper = !id.is_rank(), .process = id.index, .rank = rank};
}

}  // namespace

History::History(const JobSpec& spec, const RunOptions& options)
    : first_record_(first_record(spec, options)),
      roots_(record::RecordRoots::from(spec.inherited_environment)),
      limits_(record::LogLimits::from(spec.inherited_environment)),
      handle_(first_record_.id) {
  if (options.detach) detachment_.emplace();
}

History::~History() { copy_messages_to(nullptr); }

void History::begin() {
  recorder_.emplace(first_record_, roots_, limits_);
  set_own_label({id(), first_record_.name});
  copy_messages_to([this](std::string_view line) {
    recorder_->log(Kind::kMessage, {}, line);
    if (detachment_) detachment_->show(line);
  });
  if (!detachment_) return;
  const auto [found, problem] = recorder_->await_placement();
  if (problem.empty()) return;
  if (found) {
    return announce(
        sformat("warning: {}; the job's record and log go to {}", problem, roots_.fallback));
  }
  handle_ = std::to_string(::getpid());
  announce(
      sformat("warning: the job has no record and no log: {}\n  `hvdrun status` and `hvdrun "
              "stop` take its process id, {}. XDG_STATE_HOME chooses another folder.",
              problem, handle_));
}

void History::starting(const protocol::Spawn& spawn, const std::string& host) {
  if (!hosts_.insert(host).second) return;
  recorder_->update([&](record::JobRecord& record) {
    if (!record.started) {
      record.started = record::wall_time();
      record.hosts.clear();
    }
    record.hosts.push_back(host);
  });
  if (detachment_) detachment_->release(handle_, spawn.variables.contains(mpi::kPlanVariable));
}

void History::write(const protocol::Output& output, std::optional<int> rank, bool shown) {
  if (rank) grow_to(*rank + 1);
  record::LogSource source = source_of(output.id, rank);
  source.is_stderr = output.stream == protocol::Stream::kStderr;
  source.hidden = !shown;
  recorder_->log(Kind::kOutput, source, output.bytes);
}

void History::end_lines(protocol::ProcessId id, std::optional<int> rank) {
  recorder_->log(Kind::kProcessEnded, source_of(id, rank));
}

void History::end_attempt() { recorder_->log(Kind::kAttemptEnded); }

void History::ranks_have_run() {
  if (detachment_) detachment_->settle("");
}

void History::grow_to(int ranks) {
  if (ranks <= ranks_) return;
  ranks_ = ranks;
  recorder_->update([&](record::JobRecord& record) { record.ranks = ranks; });
}

void History::restarted(int restarts) {
  recorder_->update([&](record::JobRecord& record) { record.restarts = restarts; });
}

void History::finish(const Outcome& outcome, int stop_signal) {
  const bool stopped = stop_signal != 0 && outcome.status == 128 + stop_signal;
  if (recorder_) recorder_->finish(outcome.status, stopped, outcome.report);
  if (detachment_) detachment_->settle(outcome.report);
}

}  // namespace hvdrun::launcher
