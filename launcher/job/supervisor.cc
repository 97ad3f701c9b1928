#include "launcher/job/supervisor.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "contract/arrivals.h"
#include "contract/rank_status.h"
#include "discovery/schedulers/slurm.h"
#include "launcher/job/exit_text.h"
#include "launcher/protocol/group_calls.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/port_demand.h"
#include "launcher/spec/start_failure.h"
#include "launcher/status/status_server.h"

namespace hvdrun::launcher {
namespace {

// Time for the transport's threads to send the suspend order, before they are suspended with us.
constexpr Duration kSuspendDelay = std::chrono::milliseconds(200);
// A scheduler signals a job's processes one after another. If our stop order arrived first, the
// ranks would get SIGTERM twice, and the first host to report would be blamed.
constexpr Duration kSigtermSpread = std::chrono::seconds(1);

uint32_t output_window(size_t ranks) {
  return std::clamp<size_t>((size_t{16} << 20) / ranks, 16 << 10, 512 << 10);
}

}  // namespace

Supervisor::Supervisor(const JobSpec& spec, HostPool& pool, Policy& policy,
                       const StartMethod& method, rendezvous::Store& store, Console& console)
    : spec_(spec),
      pool_(pool),
      policy_(policy),
      method_(method),
      store_(store),
      console_(console),
      admission_(spec, pool,
                 {[this](auto names) { tell_soon(event::HostsListed{std::move(names)}); },
                  [this](const JobHost& host) { tell_soon(event::HostReady{host}); },
                  [this](const auto& name, const auto& why, int status) {
                    tell_soon(event::HostFailed{name, why, "", status});
                  },
                  [this](auto blocked) { tell_soon(event::LinksChecked{std::move(blocked)}); }}),
      batch_job_(!batch_scheduler_of(spec).empty()),
      shutdown_(grace_of(spec)),
      inspector_(pool.loop(),
                 {[this] { return ranks(); },
                  [this](int agent, const auto& question) { pool_.send(agent, question); }}),
      stall_watch_(pool.loop(), spec, inspector_,
                   {[this](int process) {
                      return store_.find(contract::kStatusScope, std::to_string(process)) !=
                             nullptr;
                    },
                    [this](const auto& report) { console_.announce(report); },
                    [this](const auto& report, const auto& host) { end_stall(report, host); },
                    [this] { end_for_mismatch(); }}),
      debuggers_(pool.loop(), job_for_debuggers()),
      prompt_(pool.loop(), console, [this] { return debuggers_.connect(); }),
      teller_(pool.loop()),
      deadline_(pool.loop()),
      reminder_(pool.loop()),
      suspension_(pool.loop()),
      sigterm_wait_(pool.loop()) {}

Outcome Supervisor::run() {
  const StatusServer status(pool_.loop(), store_, inspector_,
                            {program_words(spec_).front(),
                             [this](const auto& now) { return stall_watch_.stragglers(now); },
                             [this](const auto& answers) { deliver(answers); }});
  tell(event::Tick{});
  pool_.run({.probed = [this](int agent) { admission_.probed(agent); },
             .failed = [this](int agent, const auto& failure) { host_failed(agent, failure); },
             .message =
                 [this](int agent, protocol::ToLauncher& message) {
                   std::visit([&](auto& held) { handle(agent, held); }, message);
                 },
             .ended = [this](int agent) { host_ended(agent); }});

  Outcome outcome = interruption_ ? *interruption_ : policy_.failure().value_or(Outcome{});
  // A restart could resume from a wrong checkpoint, and then succeed.
  if (outcome.status == 0 || outcome.worth_retrying) {
    if (const auto mismatch = stall_watch_.mismatch()) {
      if (outcome.status != 0) console_.report(outcome.report);
      outcome = {1, *mismatch};
    }
  }
  if (interruption_ && outcome.status == 128 + SIGTERM) {
    const std::string reason = discovery::why_slurm_stops(spec_.inherited_environment);
    if (!reason.empty()) outcome.report += ": " + reason;
  }
  if (!killed_ranks_.empty() && resizing_) {
    console_.announce(
        sformat("warning: killed {}, still running; --grace-time sets how long ranks get",
                rank_list(killed_ranks_)));
  } else if (!killed_ranks_.empty() && !outcome.report.empty()) {
    outcome.report.insert(
        std::min(outcome.report.find('\n'), outcome.report.size()),
        sformat("\n  Killed {}, still running; --grace-time sets how long ranks get.",
                rank_list(killed_ranks_)));
  }
  return outcome;
}

void Supervisor::handle(int agent, protocol::Output& message) {
  const protocol::Credit credit{message.id, static_cast<uint32_t>(message.bytes.size())};
  if (!message.id.is_rank()) {
    // A helper may mistake being stopped for a crash, and print a long error.
    if (shutdown_.begun()) return;
    method_.filter_helper_output(message.bytes);
  }
  console_.write(message, processes_.at(message.id).rank,
                 [self = std::weak_ptr(self_), agent, credit] {
                   if (const auto alive = self.lock()) (*alive)->pool_.send(agent, credit);
                 });
}

void Supervisor::handle(int agent, protocol::Exit& message) {
  Process& process = processes_.at(message.id);
  process.running = false;
  if (const auto rank = process.rank) {
    --running_ranks_;
    console_.end_lines(message.id, rank);
    console_.exited(message);
    if (spec_.verbose) {
      console_.announce(
          sformat("rank {} on {} {}", *rank, pool_[agent].name, describe_exit(message)));
    }
    // A rank that is killed at the end of a long grace time may have been saving its work.
    const bool out_of_time = message.stopped && message.signal == SIGKILL && !message.out_of_memory;
    if (out_of_time && (interruption_ || shutdown_.saving())) killed_ranks_.insert(*rank);
  }
  if (message.status() != 0 && !times_.failed && !spec_.elastic) times_.failed = Clock::now();
  // The scheduler's signal may reach a rank before its agent.
  if (batch_job_ && !message.stopped && message.status() == 128 + SIGTERM) await_other_sigterms();
  tell(event::Exited{std::move(message)});
}

void Supervisor::handle(int, protocol::InputTaken&) {
  if (input_) input_->read_more();
}

void Supervisor::warn_of(int agent, const std::vector<int>& survivors) {
  if (survivors.empty()) return;
  std::vector<std::string> pids;
  pids.reserve(survivors.size());
  for (const int pid : survivors) pids.push_back(std::to_string(pid));
  console_.announce(sformat("warning: SIGKILL did not end these processes on {}: {}",
                            pool_[agent].name, short_list(pids, 8)));
}

void Supervisor::handle(int agent, protocol::Preempted&) {
  if (pool_[agent].released) return;
  if (!batch_job_) return tell(event::HostPreempted{pool_[agent].name});
  await_other_sigterms();
  sigterms_->hosts[agent] = pool_[agent].name;
}

void Supervisor::await_other_sigterms() {
  if (sigterms_) return;
  const auto in_job = [](const auto& entry) {
    return !entry.second.released && !entry.second.idle &&
           entry.second.connection->state() == AgentConnection::State::kReady;
  };
  sigterms_ = {.hosts_in_job = static_cast<size_t>(std::ranges::count_if(pool_.agents(), in_job))};
  sigterm_wait_.after(kSigtermSpread, [this] { settle_sigterms(); });
}

void Supervisor::settle_sigterms() {
  const Sigterms got = *std::exchange(sigterms_, std::nullopt);
  // The policy hears of the signal before the exits that it caused.
  const std::deque<Event> held = std::exchange(events_, {});
  if (got.launcher || (!got.hosts.empty() && got.hosts.size() >= got.hosts_in_job)) {
    interrupt(SIGTERM);
  } else {
    for (const auto& [agent, name] : got.hosts) events_.emplace_back(event::HostPreempted{name});
  }
  events_.insert(events_.end(), held.begin(), held.end());
  tell(event::Tick{});
}

void Supervisor::handle(int agent, protocol::Blocked& message) {
  if (shutdown_.begun() || policy_.failure()) return;
  const std::string news =
      sformat("a firewall keeps {} on {} from {}, port {}, which is outside --port-range",
              message.process, pool_[agent].name, message.address, message.port);
  // A fixed port may be that of a metrics server, which the job can do without.
  if (!message.ephemeral) return console_.announce("warning: " + news);
  // Neither a restart nor another host would get through.
  interruption_ = {kHostFailureStatus, sformat("{}\n  {}", news, kEphemeralPortsHint)};
  stop_hosts(shutdown_.stop(SIGTERM, false, Clock::now()));
}

void Supervisor::handle(int agent, rendezvous::Request& message) {
  if (message.scope == contract::kFailureScope) return take_report(agent, message);
  if (message.scope == protocol::kCallsScope) return take_calls(agent, message);
  if (message.scope == contract::kArrivalsScope && message.method == rendezvous::Method::kGet) {
    return deliver(
        arrival_routes_.handle(agent, message, [this] { return policy_.hosts_by_rank(); }));
  }
  if (policy_.serves(message.scope)) return tell(event::Asked{agent, std::move(message)});
  deliver(store_.handle(agent, std::move(message)));
}

void Supervisor::take_report(int agent, const rendezvous::Request& request) {
  using enum rendezvous::Method;
  event::Reported report{static_cast<int>(parse_integer(request.key).value_or(-1))};
  const auto process = processes_.find(protocol::ProcessId::rank(report.process));
  bool valid = process != processes_.end() && process->second.agent == agent &&
               (request.method == kPut || request.method == kDelete);
  try {
    if (request.method == kPut) report.failure = wire::decode<contract::Failure>(request.value);
  } catch (const wire::Malformed&) {
    valid = false;
  }
  pool_.send(agent, rendezvous::Reply{request.id, valid ? rendezvous::Status::kOk
                                                        : rendezvous::Status::kBadRequest});
  if (valid) tell(std::move(report));
}

void Supervisor::take_calls(int agent, const rendezvous::Request& request) {
  const int rank = static_cast<int>(parse_integer(request.key).value_or(-1));
  const auto process = processes_.find(protocol::ProcessId::rank(rank));
  const bool valid = !spec_.elastic && request.method == rendezvous::Method::kPut &&
                     process != processes_.end() && process->second.rank == rank &&
                     process->second.agent == agent && stall_watch_.take_calls(rank, request.value);
  pool_.send(agent, rendezvous::Reply{request.id, valid ? rendezvous::Status::kOk
                                                        : rendezvous::Status::kBadRequest});
}

void Supervisor::host_failed(int agent, const transport::ConnectFailure& failure) {
  const bool orderly = failure.message.empty();
  if (orderly && shutdown_.begun()) return;
  tell(event::HostFailed{pool_[agent].name, orderly ? "its agent ended" : failure.message,
                         failure.hint});
}

void Supervisor::host_ended(int agent) {
  store_.drop_front(agent);
  debuggers_.host_ended(agent);
  std::erase_if(processes_, [&](const auto& entry) {
    const Process& process = entry.second;
    if (process.agent == agent && process.rank && process.running) --running_ranks_;
    return process.agent == agent;
  });
  check_for_end();
}

void Supervisor::tell(Event event) {
  events_.push_back(std::move(event));
  if (sigterms_ || std::exchange(telling_, true)) return;
  for (; !events_.empty(); events_.pop_front()) {
    for (Action& action : policy_.on(events_.front(), policy_time())) {
      std::visit([this](auto& held) { apply(held); }, action);
    }
  }
  telling_ = false;
  const std::optional<TimePoint> deadline = policy_.deadline();
  if (deadline && (!policy_paused_at_ || *deadline <= policy_time())) {
    deadline_.after(*deadline - policy_time(), [this] { tell(event::Tick{}); });
  }
  check_for_end();
}

void Supervisor::tell_soon(Event event) {
  events_.push_back(std::move(event));
  teller_.after({}, [this] { tell(event::Tick{}); });
}

void Supervisor::apply(action::Admit& action) {
  // The policy may have answered an older event before it heard that the job is stopping.
  if (!shutdown_.begun()) admission_.admit(action.name, std::move(action.must_reach));
}

void Supervisor::apply(action::Release& action) {
  admission_.release(action.name, {SIGTERM, to_seconds(grace_of(spec_).after_failure)});
}

void Supervisor::apply(action::SetRank& action) {
  console_.open(action.size);
  const auto process = processes_.find(action.id);
  if (process == processes_.end()) return;
  console_.end_lines(action.id, std::exchange(process->second.rank, action.rank));
}

void Supervisor::apply(action::Start& action) {
  if (shutdown_.begun()) return;
  const int agent = action.agent;
  console_.open(action.size);
  console_.starting(action.spawn, pool_[agent].name, pool_[agent].connection->report().hostname);
  processes_[action.spawn.id] = {agent, action.rank};
  if (action.rank) ++running_ranks_;
  admission_.pin(agent);
  action.spawn.output_window = output_window(action.size);
  pool_.send(agent, action.spawn);
  if (debuggers_.paused()) pool_.send(agent, protocol::Debugging{true});
  if (!action.spawn.takes_input) return;
  input_.emplace(pool_.loop(), [this, agent](std::string bytes) {
    pool_.send(agent, protocol::Input{std::move(bytes)});
  });
}

void Supervisor::apply(action::StopJob& action) {
  stop_hosts(shutdown_.stop(action.signal, action.from_outside, Clock::now()));
}

void Supervisor::on_signal(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) return pool_.send_to_all(protocol::Signal{signal});
  if (signal == SIGTSTP) {
    pool_.suspend_all(true);
    prompt_.suspend();
    console_.draw([](Screen& screen, std::string& out) { screen.hide_bars(true, out); });
    return suspension_.after(kSuspendDelay, [this] {
      std::raise(SIGSTOP);
      console_.draw([](Screen& screen, std::string& out) { screen.hide_bars(false, out); });
      pool_.suspend_all(false);
      stall_watch_.resumed();
    });
  }
  if (spec_.verbose) console_.announce("got " + protocol::signal_name(signal));
  if (signal != SIGTERM || !batch_job_) return interrupt(signal);
  await_other_sigterms();
  sigterms_->launcher = true;
}

void Supervisor::interrupt(int signal) {
  keeping_ = {};
  // A scheduler's SIGTERM may have reached an agent first.
  const bool is_cause =
      shutdown_.begun() ? shutdown_.begun_from_outside() && signal == SIGTERM : !policy_.failure();
  if (is_cause && !interruption_) {
    interruption_ = {128 + signal, "stopped by " + protocol::signal_name(signal)};
  }
  stop_hosts(shutdown_.signalled(signal, Clock::now()));
}

void Supervisor::on_output_closed() {
  if (!shutdown_.begun() && !policy_.failure()) interruption_ = {128 + SIGPIPE};
  stop_hosts(shutdown_.stop(SIGTERM, false, Clock::now()));
}

void Supervisor::end_stall(const std::string& report, const std::string& host) {
  if (shutdown_.begun() || policy_.failure()) return;
  interruption_ = {1, report, true, host};
  times_.failed = Clock::now() - spec_.stall.shutdown.value_or(Duration());
  stop_hosts(shutdown_.stop(SIGTERM, false, Clock::now()));
}

void Supervisor::end_for_mismatch() {
  if (shutdown_.begun() || policy_.failure()) return;
  interruption_.emplace();  // run() makes the report, from all that has arrived by then.
  stop_hosts(shutdown_.stop(SIGTERM, false, Clock::now()));
}

debug::DebugServer::Job Supervisor::job_for_debuggers() {
  return {.rank_of =
              [this](int index) {
                const auto process = processes_.find(protocol::ProcessId::rank(index));
                return process == processes_.end() ? std::nullopt : process->second.rank;
              },
          .host_of = [this](int agent) { return pool_[agent].name; },
          .send = [this](int agent, const auto& message) { pool_.send(agent, message); },
          .announce = [this](const auto& message) { console_.announce(message); },
          .pause = [this](bool paused) { pause_limits(paused); },
          .quit = [this](const auto& report) { quit_from_debugger(report); },
          .job_id = [this] { return job_id_; }};
}

void Supervisor::pause_limits(bool paused) {
  stall_watch_.pause(paused);
  pool_.send_to_all(protocol::Debugging{paused});
  if (!spec_.elastic) return;
  if (policy_paused_at_) policy_paused_for_ += Clock::now() - *policy_paused_at_;
  policy_paused_at_ = paused ? std::optional(Clock::now()) : std::nullopt;
  tell_soon(event::Tick{});
}

TimePoint Supervisor::policy_time() const {
  return policy_paused_at_.value_or(Clock::now()) - policy_paused_for_;
}

void Supervisor::quit_from_debugger(const std::string& report) {
  keeping_ = {};
  interruption_ = {1, report};
  stop_hosts(shutdown_.stop(SIGTERM, false, Clock::now()));
}

bool Supervisor::stop_to_resize() {
  // Once a rank has exited, the others are about to.
  if (shutdown_.begun() || sigterms_ || policy_.failure() ||
      running_ranks_ < std::ssize(policy_.hosts_by_rank())) {
    return false;
  }
  resizing_ = true;
  interruption_.emplace();
  stop_hosts(shutdown_.stop(SIGTERM, true, Clock::now()));
  return true;
}

Inspection Supervisor::ranks() const {
  Inspection ranks;
  for (std::string& host : policy_.hosts_by_rank()) {
    const int index = policy_.process_of(static_cast<int>(ranks.size()));
    const auto process = processes_.find(protocol::ProcessId::rank(index));
    const bool running = process != processes_.end() && process->second.running;
    ranks.push_back({std::move(host), index, running ? process->second.agent : -1, running});
  }
  return ranks;
}

void Supervisor::stop_hosts(Shutdown::Order order) {
  if (!order) return;
  if (!times_.stopped) times_.stopped = Clock::now();
  const bool failed = interruption_ ? interruption_->worth_retrying : policy_.failure().has_value();
  order->stay = resizing_ ? keeping_.after_resize : failed && keeping_.after_failure;
  stall_watch_.stop();
  pool_.stop_all(*order);
  debuggers_.end(order->signal == SIGTERM && shutdown_.saving());
  tell(event::Stopping{});
  remind();
}

void Supervisor::remind() {
  const auto time = shutdown_.next_reminder();
  if (!time) return reminder_.cancel();
  reminder_.after(*time - Clock::now(), [this] {
    std::vector<std::string> ranks;
    for (const auto& [id, process] : processes_) {
      if (!process.rank || !process.running) continue;
      ranks.push_back(sformat("rank {} on {}", *process.rank, pool_[process.agent].name));
    }
    const std::string others =
        spec_.sync.back.empty() ? "the ranks' children" : "the ranks' children and --sync-back";
    console_.announce(shutdown_.remind(ranks.empty() ? others : short_list(ranks), Clock::now()));
    remind();
  });
}

void Supervisor::check_for_end() {
  if (!shutdown_.begun()) return;
  if (running_ranks_ == 0 && !std::exchange(helpers_released_, true)) {
    pool_.send_to_all(protocol::ReleaseHelpers{});
  }
  if (pool_.all_ended() && !sigterms_) pool_.loop().stop();
}

void Supervisor::deliver(const rendezvous::Store::Answers& answers) {
  for (const auto& [agent, reply] : answers) pool_.send(agent, reply);
}

}  // namespace hvdrun::launcher
