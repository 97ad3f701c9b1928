#include "launcher/run/job.h"

#include <csignal>
#include <random>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/elastic/elastic_policy.h"
#include "launcher/hosts/fixed_hosts.h"
#include "launcher/job/fixed_policy.h"
#include "launcher/mpi/tasks.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

// How long output may wait for its reader once the user wants the launcher gone.
constexpr auto kLastFlush = std::chrono::seconds(2);
constexpr auto kHangLike = std::chrono::seconds(1);

void describe_layout(HostPool& pool, const Layout& layout, const std::vector<SpawnTask>& tasks) {
  for (const JobHost& host : layout.hosts) {
    const AgentConnection& agent = *pool[host.agent].connection;
    std::string text =
        sformat("{}: {}; {} at {} ({}); {} in {:.0f} ms", host.name,
                device_probe::summarize(host.report.devices), count_of(host.ranks, "rank"),
                host.interface.address, host.interface.name, agent.transport_kind(),
                1000 * to_seconds(agent.connect_time()));
    for (const std::string& line : device_probe::describe(host.report.devices)) {
      text += "\n  " + line;
    }
    if (!host.report.environment_note.empty()) text += "\n  " + host.report.environment_note;
    announce(text);
  }
  for (const auto& [host, spawn] : tasks) {
    if (!spawn.id.is_rank() || spawn.cpus.empty()) continue;
    announce(sformat("rank {} on {} is bound to CPUs {}", spawn.id.index, layout.hosts[host].name,
                     device_probe::format_cpu_list(spawn.cpus)));
  }
}

std::string acquittal(const std::string& host) {
  return host + " was not at fault: its ranks have failed in the same way on another host";
}

/// Whether the job's hosts are the nodes on which the copies of hvdrun run.
bool runs_on_copies(const JobSpec& spec) { return spec.join && !spec.join->followers_idle; }

bool may_change_size(const JobSpec& spec) {
  return spec.restarts.discovery ||
         (runs_on_copies(spec) && spec.join->min_copies < spec.join->max_copies);
}

bool heals(const JobSpec& spec) {
  return spec.restarts.limit > 0 || !spec.restarts.health_check.empty() || may_change_size(spec) ||
         (spec.host_count && spec.host_count->least < spec.host_count->most);
}

HostSelection::Options selection_options(const JobSpec& spec) {
  HostSelection::Options options{
      .demand = {spec.num_proc, spec.host_count},
      .follows_list = spec.restarts.discovery.has_value(),
      .keeps_spares = spec.restarts.limit > 0,
      .wait_limit = std::max(spec.start_timeout, spec.transport.wait_for_hosts),
      .wait_flag = "--start-timeout"};
  if (const auto& discovery = spec.restarts.discovery) {
    options.wait_limit = discovery->timeout;
    options.wait_flag = "--elastic-timeout";
    options.shortest_cooldown = discovery->shortest_cooldown;
    options.longest_cooldown = discovery->longest_cooldown;
  } else if (runs_on_copies(spec)) {
    options.follows_list = true;
    options.longest_list = spec.join->max_copies;
    // --exclude may have left fewer hosts than there are copies.
    const int least = std::clamp(static_cast<int>(spec.hosts.size()), 1, spec.join->min_copies);
    if (!spec.num_proc) options.demand.hosts = {least, spec.join->max_copies};
    // srun does not start a task again.
    options.wait_limit = spec.join->started_by_srun ? Duration() : spec.join->timeout;
    if (spec.join->started_by_srun) options.wait_flag.clear();
  }
  return options;
}

}  // namespace

Job::Job(JobSpec spec, rendezvous::Store& store, History& history,
         std::optional<net::Listener> port)
    : spec_(std::move(spec)),
      store_(store),
      history_(history),
      signals_(loop_, handled_signals(), [this](int signal) { on_signal(signal); }),
      console_(loop_, spec_, [this] { on_output_closed(); }),
      timer_(loop_),
      rules_(spec_.restarts.limit),
      attempt_{.job_id = history.id()} {
  console_.copy_to(history_);
  if (!port) return;
  leader_.emplace(loop_, spec_, std::move(*port));
  if (runs_on_copies(spec_)) spec_.transport.route = &*leader_;
}

Outcome Job::run() {
  const rendezvous::Store preset = store_;
  for (;; store_ = preset) {
    const Outcome outcome = try_attempt();
    console_.end_attempt();
    history_.end_attempt();
    const std::optional<Duration> delay = plan_restart(outcome);
    if (!delay) return finish(outcome);
    flush_output();
    pause(*delay);
    if (stop_signal_ == 0) continue;
    return finish(
        {128 + stop_signal_, stop_signal_ == SIGPIPE
                                 ? ""
                                 : sformat("stopped by {} before the next attempt had started",
                                           protocol::signal_name(stop_signal_))});
  }
}

Outcome Job::try_attempt() {
  Outcome outcome;
  stage_ = Stage::kStarting;
  record_ = {.began = Clock::now(), .follows_resize = record_.resized};
  try {
    if (leader_ && !supply_) gather_copies();
    outcome = spec_.elastic ? run_elastic() : heals(spec_) ? run_healing() : run_once();
  } catch (const StartFailure& failure) {
    // A HostSupply has already waited for hosts that may come back.
    outcome = {failure.status(), failure.what(), attempt_.restarts > 0 && !supply_};
  } catch (const InputError& error) {
    if (!leader_ && !supply_) throw;
    outcome = {kBadInputStatus, error.what()};
  }
  if (leader_ && !supply_) leader_->watch(nullptr);
  stage_ = Stage::kBetween;
  return outcome;
}

void Job::gather_copies() {
  std::vector<discovery::Host> hosts = leader_->gather();
  if (!runs_on_copies(spec_)) return;
  spec_.hosts = std::move(hosts);
  spec_.hosts_source = "the nodes that joined";
}

Outcome Job::run_once() {
  const std::vector<discovery::Host> hosts = hosts_to_reach(spec_);
  HostPool pool(loop_, spec_, HostPool::Purpose::kJob);
  connect_all(pool, hosts);
  require_all_ready(pool);
  Layout layout = lay_out(spec_, pool);
  console_.open(static_cast<int>(layout.plan.size()));
  choose_addresses(spec_, pool, layout.hosts);
  require_ports_for_gpus(spec_, pool, layout.hosts);
  return run_ranks(pool, std::move(layout));
}

Outcome Job::run_healing() {
  if (!supply_) open_supply();
  Downtime first_start;
  Layout layout = supply_->acquire(downtimes_.empty() ? first_start : downtimes_.back());
  console_.open(static_cast<int>(layout.plan.size()));
  return run_ranks(supply_->pool(), std::move(layout));
}

void Job::open_supply() {
  const auto announce = [this](const std::string& news) { console_.announce(news); };
  const auto list = [this](const std::vector<discovery::Host>& hosts) { supply_->list(hosts); };
  supply_.emplace(loop_, spec_, selection_options(spec_),
                  HostSupply::Callbacks{announce, [this](const auto& reason) { resize(reason); }});
  if (const auto& discovery = spec_.restarts.discovery) {
    script_.emplace(loop_, *discovery, elastic::DiscoveryScript::Callbacks{list, announce});
    return;
  }
  const std::vector<discovery::Host> needed = hosts_to_reach(spec_);
  list(spec_.hosts.empty() ? needed : spec_.hosts);
  if (runs_on_copies(spec_)) leader_->watch(list);
}

Outcome Job::run_ranks(HostPool& pool, Layout layout) {
  JobSpec chosen = spec_;
  chosen.controller = mpi::choose_controller(spec_, layout);
  const bool uses_mpi = chosen.controller == Controller::kMpi;
  std::vector<SpawnTask> tasks = rank_tasks(chosen, layout, attempt_);
  const StartMethod& method =
      uses_mpi ? mpi::start_through_mpirun(spec_, layout, tasks) : kDirectStart;
  for (SpawnTask& task : tasks) {
    task.spawn.standby = spec_.restarts.standby && rules_.has_restarts_left() && !uses_mpi;
  }
  if (spec_.verbose) describe_layout(pool, layout, tasks);
  for (const JobHost& host : layout.hosts) record_.hosts.push_back(host.name);
  history_.grow_to(static_cast<int>(layout.plan.size()));

  FixedPolicy policy(std::move(layout), std::move(tasks), method);
  if (supply_ && supply_->selection().can_lose_a_host()) policy.double_check(rules_.doubted_host());
  Supervisor supervisor(spec_, pool, policy, method, store_, console_);
  // MPI leaves its state in the agent's scratch folder, so each of its attempts gets new agents.
  if (supply_ && !uses_mpi) {
    supervisor.keep_agents(rules_.has_restarts_left() || record_.follows_resize);
  }
  Outcome outcome = supervise(supervisor);
  record_.failed_rank = policy.failed_rank();
  if (record_.failed_rank || !outcome.worth_retrying) history_.ranks_have_run();
  if (record_.failed_rank) record_.failed_host = policy.hosts_by_rank().at(*record_.failed_rank);
  return outcome;
}

Outcome Job::run_elastic() {
  HostPool pool(loop_, spec_, HostPool::Purpose::kJob);
  console_.open(spec_.elastic->start_size);
  history_.grow_to(spec_.elastic->start_size);
  elastic::ElasticPolicy policy(spec_, attempt_, Clock::now(), std::random_device()());
  Supervisor supervisor(spec_, pool, policy, kDirectStart, store_, console_);
  std::optional<elastic::DiscoveryScript> script;
  if (spec_.elastic->script.empty()) {
    const std::vector<discovery::Host> needed = hosts_to_reach(spec_);
    supervisor.list_hosts(spec_.hosts.empty() ? needed : spec_.hosts);
    if (spec_.transport.route) {
      leader_->watch([&](const auto& hosts) { supervisor.list_hosts(hosts); });
    }
  } else {
    script.emplace(loop_, *spec_.elastic,
                   elastic::DiscoveryScript::Callbacks{
                       [&](const auto& hosts) { supervisor.list_hosts(hosts); },
                       [this](const auto& news) { console_.announce(news); }});
  }
  return supervise(supervisor);
}

Outcome Job::supervise(Supervisor& supervisor) {
  supervisor_ = &supervisor;
  supervisor.set_job_id(attempt_.job_id);
  stage_ = Stage::kRunning;
  record_.started = Clock::now();
  Outcome outcome = supervisor.run();
  // Ranks that stop for a resize may turn out to have computed wrong results.
  if (outcome.status != 0) record_.resized = false;
  record_.times = supervisor.times();
  return outcome;
}

void Job::resize(const std::string& reason) {
  if (stage_ != Stage::kRunning || !supervisor_->stop_to_resize()) return;
  record_.resized = true;
  console_.announce(reason + "; the ranks get SIGTERM, and start again");
}

std::optional<Duration> Job::plan_restart(const Outcome& outcome) {
  if (record_.resized) {
    note_downtime(outcome);
    return Duration();
  }
  if (!outcome.worth_retrying || stop_signal_ != 0) return std::nullopt;
  if (turn_back(outcome)) return Duration();
  const bool lost_a_host =
      supply_ ? supply_->loss().has_value() : outcome.status == kHostFailureStatus;
  const RestartRules::Decision decision =
      rules_.decide({.status = outcome.status,
                     .host = supply_ && lost_a_host ? supply_->loss()->host : outcome.host,
                     .last_line = last_line(outcome.report),
                     .lost_a_host = lost_a_host && record_.started,
                     .hosts = record_.hosts,
                     .ran = record_.times.stopped.value_or(Clock::now()) -
                            record_.started.value_or(record_.began),
                     .rank = record_.failed_rank});
  if (!decision.restart) {
    if (!decision.acquitted.empty()) console_.announce(acquittal(decision.acquitted));
    refusal_ = decision.refusal;
    return std::nullopt;
  }

  note_downtime(outcome);
  attempt_.restarts = rules_.restarts();
  history_.restarted(attempt_.restarts);
  console_.report(outcome.report);
  if (!decision.acquitted.empty()) console_.announce(acquittal(decision.acquitted));
  console_.announce(sformat("restart {} of {}", attempt_.restarts, spec_.restarts.limit));
  if (supply_) {
    supply_->selection().acquit(decision.acquitted);
    supply_->selection().suspect(decision.suspect, decision.suspicion, decision.is_proven,
                                 Clock::now());
    // A cut link shows as a hang, or as a timeout that blames no host.
    if (outcome.host.empty() || downtimes_.back().noticing >= kHangLike) supply_->doubt_links();
  }
  return decision.pause;
}

bool Job::turn_back(const Outcome& outcome) {
  if (!supply_ || !record_.follows_resize || !record_.started) return false;
  // Several new hosts may have the same fault, in which case the outcome blames none of them.
  const std::string host = supply_->loss()         ? supply_->loss()->host
                           : !outcome.host.empty() ? outcome.host
                                                   : record_.failed_host;
  HostSelection& selection = supply_->selection();
  if (!selection.newcomers(Clock::now()).contains(host)) return false;
  selection.turn_back({host}, "the job failed there as soon as it had joined", Clock::now());
  note_downtime(outcome);
  console_.report(outcome.report);
  console_.announce(sformat(
      "going back to the former hosts, since {} had only just joined; this uses no restart", host));
  return true;
}

void Job::note_downtime(const Outcome& outcome) {
  const TimePoint now = Clock::now();
  Downtime& downtime = downtimes_.emplace_back();
  downtime.cause = first_line(outcome.report);
  if (!record_.started) {
    downtime.waiting_for_hosts = now - record_.began;
    return;
  }
  const TimePoint stopped = record_.times.stopped.value_or(now);
  TimePoint failed = std::min(record_.times.failed.value_or(stopped), stopped);
  if (supply_ && supply_->loss()) failed = std::min(failed, supply_->loss()->since);
  downtime.noticing = stopped - std::max(failed, *record_.started);
  downtime.stopping = now - stopped;
}

Outcome Job::finish(Outcome outcome) {
  script_.reset();
  if (leader_) leader_->watch(nullptr);
  if (supply_) supply_->dismiss_all();
  if (const std::string failure = code_.finish(); !failure.empty()) {
    outcome.report += (outcome.report.empty() ? "" : "\n  ") + failure;
    if (outcome.status == 0) outcome.status = 1;
  }
  if (!downtimes_.empty()) console_.announce(describe_lost_time(downtimes_, Clock::now() - began_));
  if (const std::string unused = supply_ ? supply_->selection().describe_unused() : "";
      !unused.empty()) {
    console_.announce("warning: " + unused);
  }
  if (!refusal_.empty()) console_.announce("not restarting the job again, since " + refusal_);
  if (!outcome.report.empty()) console_.report(outcome.report);
  flush_output();
  if (outcome.status == 0) outcome.status = console_.lost_output() ? 1 : late_status_;
  if (leader_) leader_->dismiss_all(outcome);
  // Signals are still handled here, so none can end the launcher before its status is saved.
  history_.finish(outcome, stop_signal_);
  return outcome;
}

void Job::on_signal(int signal) {
  if (signal == SIGINT && stage_ == Stage::kRunning && supervisor_->prompt_takes_interrupt())
    return;
  const bool ends_job = signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGTSTP;
  if (ends_job) stop_signal_ = signal;
  if (stage_ == Stage::kRunning) return supervisor_->on_signal(signal);
  if (signal == SIGTSTP) std::raise(SIGSTOP);
  if (!ends_job) return;
  if (stage_ == Stage::kBetween) {
    late_status_ = 128 + signal;
    return loop_.stop();
  }
  throw StartFailure(128 + signal,
                     sformat("stopped by {} before {} had started", protocol::signal_name(signal),
                             downtimes_.empty() ? "any rank" : "the next attempt"));
}

void Job::on_output_closed() {
  if (stop_signal_ == 0) stop_signal_ = SIGPIPE;
  if (stage_ == Stage::kRunning) supervisor_->on_output_closed();
  if (stage_ == Stage::kStarting) throw StartFailure(128 + SIGPIPE, "");
}

void Job::flush_output() {
  // A flush that a signal has cut short must not stop a later run of the loop.
  const auto waiting = std::make_shared<bool>(true);
  if (stop_signal_ != 0) timer_.after(kLastFlush, [this] { loop_.stop(); });
  console_.flush([this, waiting] {
    if (*waiting) loop_.stop();
  });
  loop_.run();
  *waiting = false;
  timer_.cancel();
}

void Job::pause(Duration duration) {
  if (duration == Duration() || stop_signal_ != 0) return;
  const TimePoint began = Clock::now();
  timer_.after(duration, [this] { loop_.stop(); });
  loop_.run();
  timer_.cancel();
  downtimes_.back().pausing = Clock::now() - began;
}

}  // namespace hvdrun::launcher
