#include "launcher/elastic/elastic_policy.h"

#include <csignal>

#include "base/format.h"
#include "base/setting.h"
#include "base/typed_text.h"
#include "launcher/spec/agent_setup.h"

namespace hvdrun::elastic {

namespace action = launcher::action;
namespace event = launcher::event;
using protocol::ProcessId;

namespace {

Options options_of(const launcher::JobSpec& spec) {
  protocol::Environment variables = launcher::requested_variables(spec);
  variables.insert(spec.inherited_environment.begin(), spec.inherited_environment.end());
  const std::string& limit = variables[contract::kStallLimitVariable];
  const std::string& unchecked = variables[contract::kNoStallCheckVariable];
  Options options = *spec.elastic;
  if (limit.empty()) return options;
  if (!unchecked.empty() && read_switch(contract::kNoStallCheckVariable, unchecked)) return options;
  const Duration stall_limit = read_duration(contract::kStallLimitVariable, limit);
  if (stall_limit > Duration()) options.stall_limit = stall_limit;
  return options;
}

}  // namespace

ElasticPolicy::ElasticPolicy(const launcher::JobSpec& spec, launcher::Attempt attempt,
                             TimePoint now, uint32_t seed)
    : spec_(spec), attempt_(std::move(attempt)), membership_(options_of(spec), now, seed) {}

launcher::Actions ElasticPolicy::on(const launcher::Event& event, TimePoint now) {
  now_ = now;
  // All workers ask and report at about the same time, and advance() scans all of them. So it is
  // deferred until the burst ends or another kind of event arrives.
  const bool in_burst =
      std::holds_alternative<event::Asked>(event) || std::holds_alternative<event::Reported>(event);
  if (!in_burst && advance_due_ && !std::holds_alternative<event::Stopping>(event)) advance();
  std::visit([this](const auto& held) { handle(held); }, event);
  advance_due_ = in_burst;
  if (!in_burst) advance();
  return std::exchange(out_, {});
}

void ElasticPolicy::advance() {
  for (const Action& action : membership_.advance(now_)) {
    std::visit([this](const auto& held) { apply(held); }, action);
  }
  if (!stopping_) horovod_.send_notice_if_due(now_);
}

std::optional<TimePoint> ElasticPolicy::deadline() const {
  if (advance_due_) return now_;
  const auto own = membership_.deadline();
  const auto notice = stopping_ ? std::nullopt : horovod_.deadline();
  return own && notice ? std::min(own, notice) : own ? own : notice;
}

bool ElasticPolicy::serves(const std::string& scope) const {
  return scope == contract::kElasticScope || HorovodRoutes::serves(scope);
}

std::vector<std::string> ElasticPolicy::hosts_by_rank() const {
  std::vector<std::string> names;
  const WorkerTable& workers = membership_.workers();
  for (const int id : workers.members()) names.push_back(workers.all().at(id).slot.host);
  return names;
}

void ElasticPolicy::handle(const event::HostReady& ready) {
  hosts_[ready.host.name] = ready.host;
  membership_.host_ready(ready.host.name, ready.host.ranks);
}

void ElasticPolicy::handle(const event::HostFailed& failed) {
  // At the start, a host that cannot run the job means a mistake in the command.
  if (failed.status != 0 && membership_.round() == 0)
    return apply(EndJob{failed.status, failed.reason});
  membership_.host_failed(failed.name,
                          failed.reason + (failed.hint.empty() ? "" : "\n  " + failed.hint), now_);
}

void ElasticPolicy::handle(const event::Reported& reported) {
  if (reported.failure) membership_.reported(reported.process, *reported.failure, now_);
}

void ElasticPolicy::handle(const event::Exited& exited) {
  membership_.exited(exited.exit, now_);
  forget(exited.exit.id.index);
}

void ElasticPolicy::handle(const event::Asked& asked) {
  const rendezvous::Request& request = asked.request;
  try {
    HorovodRoutes::serves(request.scope) ? horovod_.handle(asked, now_)
                                         : routes_.handle(asked, now_);
  } catch (const Error& error) {
    out_.emplace_back(action::Send{
        asked.agent, rendezvous::Reply{request.id, rendezvous::Status::kBadRequest, error.what()}});
    apply(Announce{sformat("warning: refused a worker's request for {}: {}",
                           in_quotes("/" + request.scope + "/" + request.key), error.what())});
  }
}

void ElasticPolicy::handle(const event::Stopping&) {
  stopping_ = true;
  membership_.wind_down();
}

void ElasticPolicy::apply(const Announce& action) {
  if (!stopping_) out_.emplace_back(action::Announce{action.text});
}

void ElasticPolicy::apply(const Connect& action) {
  out_.emplace_back(action::Admit{action.host, action.must_reach});
}

void ElasticPolicy::apply(const Release& action) {
  out_.emplace_back(action::Release{action.host});
  hosts_.erase(action.host);
  for (const auto& [worker, host] : std::map(host_of_)) {
    if (host == action.host) forget(worker);
  }
}

void ElasticPolicy::forget(int worker) {
  routes_.forget(worker);
  horovod_.forget(worker);
  host_of_.erase(worker);
}

void ElasticPolicy::apply(const Start& action) {
  const auto& [worker, name, place] = action;
  const launcher::JobHost& host = hosts_.at(name);
  host_of_[worker] = name;
  out_.emplace_back(action::Start{host.agent,
                                  launcher::elastic_spawn(spec_, host, place, attempt_, worker),
                                  place.rank, place.size});
  if (!spec_.verbose) return;
  apply(Announce{sformat("starting a worker in slot {} of {}, at {} ({}); {}", place.local_rank,
                         name, host.interface.address, host.interface.name,
                         device_probe::summarize(host.report.devices))});
}

void ElasticPolicy::apply(const BeginRound&) {
  out_.emplace_back(action::ForgetScopes{[](const std::string& scope) {
    // A worker's status shows that it has reached init, which holds in later rounds too.
    if (scope == contract::kStatusScope) return false;
    return contract::serves_one_round(scope) || HorovodRoutes::serves_one_round(scope);
  }});
  routes_.begin_round();
}

void ElasticPolicy::apply(const Assign& action) {
  const auto& [worker, place] = action;
  out_.emplace_back(action::SetRank{ProcessId::rank(worker), place.rank, place.size});
  const bool users_choice =
      launcher::requested_variables(spec_).contains(contract::kAddressVariable);
  routes_.assign(worker, {membership_.round(), place.rank, place.size, place.local_rank,
                          place.local_size, place.cross_rank, place.cross_size,
                          users_choice ? "" : hosts_.at(host_of_.at(worker)).interface.address});
  horovod_.assign(worker, place);
}

void ElasticPolicy::apply(const Dismiss& action) {
  routes_.assign(action.worker, {});
  horovod_.assign(action.worker, std::nullopt);
}

void ElasticPolicy::apply(const Kill& action) {
  out_.emplace_back(action::Send{hosts_.at(host_of_.at(action.worker)).agent,
                                 protocol::Kill{ProcessId::rank(action.worker)}});
}

void ElasticPolicy::apply(const AskForChange&) {
  routes_.ask_for_change();
  horovod_.set_change_wanted(true, now_);
}

void ElasticPolicy::apply(const EndRound& action) {
  routes_.end_round(action.reason, action.ranks_go_on);
  horovod_.set_change_wanted(false, now_);
}

void ElasticPolicy::apply(const EndJob& action) {
  if (stopping_) return;
  const bool ever_ran = membership_.round() > 0 || attempt_.restarts > 0;
  if (action.status != 0) failure_ = {action.status, action.report, ever_ran};
  handle(event::Stopping{});
  out_.emplace_back(action::StopJob{SIGTERM});
}

}  // namespace hvdrun::elastic
