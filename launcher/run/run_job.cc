#include "launcher/run/run_job.h"

#include <csignal>
#include <random>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/elastic/discovery_script.h"
#include "launcher/elastic/elastic_policy.h"
#include "launcher/hosts/fixed_hosts.h"
#include "launcher/job/error_file.h"
#include "launcher/job/fixed_policy.h"
#include "launcher/job/supervisor.h"
#include "launcher/join/follower.h"
#include "launcher/join/leader.h"
#include "launcher/mpi/tasks.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/protocol/token.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/own_container.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

constexpr auto kRestartPause = std::chrono::seconds(1);
// How long output may wait for its reader once the user wants the launcher gone.
constexpr auto kLastFlush = std::chrono::seconds(2);

void describe_layout(HostPool& pool, const Layout& layout, const std::vector<Task>& tasks) {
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

/// A job from its first attempt to its last line of output.
class Job {
 public:
  /// With `port`, it leads the other copies of hvdrun from there.
  Job(JobSpec spec, rendezvous::Store& store, std::optional<net::Listener> port)
      : spec_(std::move(spec)),
        store_(store),
        signals_(loop_, handled_signals(), [this](int signal) { on_signal(signal); }),
        console_(loop_, spec_, [this] { on_output_closed(); }),
        timer_(loop_) {
    if (!port) return;
    leader_.emplace(loop_, spec_, std::move(*port));
    if (!spec_.join->followers_idle) spec_.transport.route = &*leader_;
  }

  Outcome run() {
    const rendezvous::Store preset = store_;
    for (Attempt attempt{.job_id = protocol::make_token()};; ++attempt.restarts) {
      Outcome outcome = try_attempt(attempt);
      const bool again = outcome.worth_retrying && attempt.restarts < spec_.restarts.limit;
      console_.end_attempt();
      if (!outcome.report.empty()) console_.report(outcome.report);
      if (again && !told_to_stop_) {
        console_.announce(sformat("restart {} of {}", attempt.restarts + 1, spec_.restarts.limit));
      }
      flush_output();
      if (again && !told_to_stop_) pause(kRestartPause);
      if (!again || told_to_stop_) {
        if (outcome.status == 0) outcome.status = console_.lost_output() ? 1 : late_status_;
        if (leader_) leader_->dismiss_all(outcome);
        return outcome;
      }
      store_ = preset;
    }
  }

 private:
  enum class Stage { kStarting, kRunning, kBetween };

  Outcome try_attempt(const Attempt& attempt) {
    Outcome outcome;
    stage_ = Stage::kStarting;
    try {
      if (leader_) gather_copies();
      outcome = spec_.elastic ? run_elastic(attempt) : run_fixed(attempt);
    } catch (const StartFailure& failure) {
      // A host that was never reached is a mistake; one that was lost may come back.
      outcome = {failure.status(), failure.what(), attempt.restarts > 0};
    } catch (const InputError& error) {
      if (!leader_) throw;
      outcome = {kBadInputStatus, error.what()};
    }
    if (leader_) leader_->watch(nullptr);
    stage_ = Stage::kBetween;
    return outcome;
  }

  void gather_copies() {
    std::vector<discovery::Host> hosts = leader_->gather();
    if (spec_.join->followers_idle) return;
    spec_.hosts = std::move(hosts);
    spec_.hosts_source = "the nodes that joined";
  }

  Outcome supervise(Supervisor& supervisor) {
    supervisor_ = &supervisor;
    stage_ = Stage::kRunning;
    return supervisor.run();
  }

  Outcome run_fixed(const Attempt& attempt) {
    const std::vector<discovery::Host> hosts = hosts_to_reach(spec_);
    HostPool pool(loop_, spec_, HostPool::Purpose::kJob);
    connect_all(pool, hosts);
    require_all_ready(pool);
    Layout layout = lay_out(spec_, pool);
    console_.open(static_cast<int>(layout.plan.size()));
    choose_addresses(spec_, pool, layout.hosts);
    require_ports_for_gpus(spec_, pool, layout.hosts);

    JobSpec chosen = spec_;
    chosen.controller = mpi::choose_controller(spec_, layout);
    std::vector<Task> tasks = rank_tasks(chosen, layout, attempt);
    const StartMethod& method = chosen.controller == Controller::kMpi
                                    ? mpi::start_through_mpirun(spec_, layout, tasks)
                                    : kDirectStart;
    if (spec_.verbose) describe_layout(pool, layout, tasks);

    FixedPolicy policy(std::move(layout), std::move(tasks), method);
    Supervisor supervisor(spec_, pool, policy, method, store_, console_);
    return supervise(supervisor);
  }

  Outcome run_elastic(const Attempt& attempt) {
    HostPool pool(loop_, spec_, HostPool::Purpose::kJob);
    console_.open(spec_.elastic->start_size);
    elastic::ElasticPolicy policy(spec_, attempt, Clock::now(), std::random_device()());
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

  void on_signal(int signal) {
    const bool ends_job = signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGTSTP;
    told_to_stop_ |= ends_job;
    if (stage_ == Stage::kRunning) return supervisor_->on_signal(signal);
    if (signal == SIGTSTP) std::raise(SIGSTOP);
    if (!ends_job) return;
    if (stage_ == Stage::kBetween) {
      late_status_ = 128 + signal;
      return loop_.stop();
    }
    throw StartFailure(128 + signal, sformat("stopped by {} before any rank had started",
                                             protocol::signal_name(signal)));
  }

  void on_output_closed() {
    told_to_stop_ = true;
    if (stage_ == Stage::kRunning) supervisor_->on_output_closed();
  }

  void flush_output() {
    if (told_to_stop_) timer_.after(kLastFlush, [this] { loop_.stop(); });
    console_.flush([this] { loop_.stop(); });
    loop_.run();
    timer_.cancel();
  }

  void pause(Duration duration) {
    timer_.after(duration, [this] { loop_.stop(); });
    loop_.run();
  }

  JobSpec spec_;
  rendezvous::Store& store_;
  EventLoop loop_;
  SignalWatcher signals_;
  Console console_;
  Timer timer_;
  std::optional<Leader> leader_;
  Stage stage_ = Stage::kBetween;
  Supervisor* supervisor_ = nullptr;  // Valid in Stage::kRunning.
  bool told_to_stop_ = false;
  int late_status_ = 0;  // For a signal that cuts short the output of a job that succeeded.
};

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
