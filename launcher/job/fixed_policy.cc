#include "launcher/job/fixed_policy.h"

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "launcher/job/exit_text.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::launcher {
namespace {

constexpr Duration kSilentWait = std::chrono::seconds(3);
constexpr Duration kWaitForSameError = std::chrono::seconds(2);

}  // namespace

FixedPolicy::FixedPolicy(Layout layout, std::vector<SpawnTask> tasks, const StartMethod& method)
    : layout_(std::move(layout)), tasks_(std::move(tasks)), cause_(method) {
  for (auto& [host, spawn] : tasks_) {
    const protocol::ProcessId id = spawn.id;
    cause_.started(id, layout_.hosts[host].name);
    actions_.emplace_back(action::Start{layout_.hosts[host].agent, std::exchange(spawn, {.id = id}),
                                        id.is_rank() ? std::optional(id.index) : std::nullopt,
                                        static_cast<int>(layout_.plan.size())});
  }
}

Actions FixedPolicy::on(const Event& event, TimePoint now) {
  std::visit([this](const auto& held) { handle(held); }, event);
  deadline_.reset();
  if (!stopping_) decide(now);
  return std::exchange(actions_, {});
}

void FixedPolicy::handle(const event::Reported& reported) {
  cause_.reported(reported.process, reported.failure);
}

void FixedPolicy::handle(const event::Exited& exited) {
  const protocol::Exit& exit = exited.exit;
  if (!exit.id.is_rank()) {
    return stopping_ || exit.stopped ? cause_.excuse(exit.id) : cause_.exited(exit);
  }
  const int rank = exit.id.index;
  const std::string& host = layout_.hosts[layout_.plan.at(rank).host].name;
  actions_.emplace_back(
      action::EndWaits{rank, sformat("rank {} on {} {}", rank, host, describe_exit(exit))});
  cause_.exited(exit);
}

void FixedPolicy::handle(const event::HostFailed& failed) {
  if (!failed_hosts_.insert(failed.name).second) return;
  lose_host(failed.name, failed.reason);
  const std::string news = sformat("{} was lost: {}", failed.name, failed.reason);
  for (const discovery::Placement& place : layout_.plan) {
    if (layout_.hosts[place.host].name != failed.name) continue;
    actions_.emplace_back(action::EndWaits{place.rank, news});
  }
  if (cause_.any_failure() && cause_.host_of_cause() == failed.name) return;
  actions_.emplace_back(
      action::Announce{sformat("warning: lost {}: {}", failed.name, failed.reason)});
}

void FixedPolicy::handle(const event::HostPreempted& preempted) {
  if (stopping_) return actions_.push_back(action::StopJob{SIGTERM, true});
  if (lose_host(preempted.name, "its agent got SIGTERM")) {
    stopping_ = true;
    return actions_.push_back(action::StopJob{SIGTERM, true});
  }
  // The host's ranks have already succeeded, so only its agent is stopped.
  failed_hosts_.insert(preempted.name);
  const int agent = std::ranges::find(layout_.hosts, preempted.name, &JobHost::name)->agent;
  actions_.emplace_back(action::Send{agent, protocol::Stop{SIGTERM}});
}

bool FixedPolicy::lose_host(const std::string& name, const std::string& reason) {
  const auto host = std::ranges::find(layout_.hosts, name, &JobHost::name);
  const int index = static_cast<int>(host - layout_.hosts.begin());
  const int first = std::ranges::find(layout_.plan, index, &discovery::Placement::host)->rank;
  const std::string ranks = host->ranks == 1
                                ? sformat("rank {}", first)
                                : sformat("ranks {}-{}", first, first + host->ranks - 1);
  const Outcome outcome{kHostFailureStatus, sformat("lost {} ({}): {}", name, ranks, reason), true,
                        name};
  // Once all ranks have succeeded, or the user has stopped the job, a loss changes nothing.
  const bool counts = !stopping_ || cause_.any_failure();
  bool had_processes = false;
  for (const SpawnTask& task : tasks_) {
    if (task.host != index || !cause_.is_running(task.spawn.id)) continue;
    had_processes = true;
    counts ? cause_.lost(task.spawn.id, outcome) : cause_.excuse(task.spawn.id);
  }
  return had_processes;
}

void FixedPolicy::decide(TimePoint now) {
  std::optional<FirstCause::Wait> wait;
  if (cause_.any_failure()) {
    failed_at_ = failed_at_.value_or(now);
    wait = cause_.wait();
    if (!wait && awaits_same_error()) wait = {kWaitForSameError, "the same error on other hosts"};
  } else if (cause_.ranks_running()) {
    return;
  }
  if (!wait || now >= *failed_at_ + wait->limit) {
    stopping_ = true;
    return actions_.push_back(action::StopJob{wait && wait->in_exit_handlers ? SIGINT : SIGTERM});
  }
  if (now >= *failed_at_ + kSilentWait && !std::exchange(wait_announced_, true)) {
    actions_.emplace_back(action::Announce{sformat(
        "the job has failed; waiting up to {:g} s for {}", to_seconds(wait->limit), wait->what)});
  }
  deadline_ = *failed_at_ + (wait_announced_ ? wait->limit : std::min(wait->limit, kSilentWait));
}

bool FixedPolicy::awaits_same_error() {
  if (doubted_host_.empty() || !cause_.ranks_running()) return false;
  const Outcome outcome = cause_.outcome();
  // A signal or a lost host is no error of the program's.
  if (outcome.host != doubted_host_ || outcome.status >= 128) return false;
  cause_.treat_later_exits_as_secondary();
  return true;
}

std::vector<std::string> FixedPolicy::hosts_by_rank() const {
  std::vector<std::string> names;
  names.reserve(layout_.plan.size());
  for (const auto& place : layout_.plan) names.push_back(layout_.hosts[place.host].name);
  return names;
}

std::optional<int> FixedPolicy::failed_rank() const {
  if (!cause_.any_failure()) return std::nullopt;
  const protocol::ProcessId id = cause_.process_of_cause();
  return id.is_rank() ? std::optional(id.index) : std::nullopt;
}

std::optional<Outcome> FixedPolicy::failure() const {
  return cause_.any_failure() ? std::optional(cause_.outcome()) : std::nullopt;
}

}  // namespace hvdrun::launcher
