#include "launcher/elastic/elastic_supervisor.h"

#include <csignal>

#include "base/format.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/status/status_server.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kOutputWindow = 128 << 10;
constexpr Duration kNoticeInterval = 1s;

/// The scopes in which the ranks of one round find each other, as opposed to the user's.
bool serves_one_round(const std::string& scope) {
  return protocol::matches_any(scope, "hvdrun_* global global_* local_* cross_*");
}

}  // namespace

Supervisor::Supervisor(EventLoop& loop, const launcher::JobSpec& spec, launcher::Attempt attempt,
                       rendezvous::Store& store, launcher::Console& console)
    : loop_(loop),
      spec_(spec),
      attempt_(std::move(attempt)),
      store_(store),
      console_(console),
      membership_(*spec.elastic, Clock::now(), std::random_device()()),
      pool_(loop, spec, pool_callbacks()),
      desk_(membership_, [this](int agent, const auto& message) { pool_.send(agent, message); }),
      deadline_(loop),
      notices_(loop),
      signals_(loop, [this](const auto& message) { pool_.send_to_all(message); }) {}

HostPool::Callbacks Supervisor::pool_callbacks() {
  return {.ready =
              [this](const std::string& name, int slots) {
                membership_.host_ready(name, slots);
                deadline_.after({}, [this] { advance(); });
              },
          .failed = [this](const auto& name, const auto& why,
                           int status) { host_failed(name, why, status); },
          .preempted =
              [this](const std::string& name) {
                membership_.host_preempted(name);
                advance();
              },
          .message =
              [this](int agent, protocol::ToLauncher& message) {
                std::visit([&](auto& held) { handle(agent, held); }, message);
              },
          .ended =
              [this](int agent) {
                store_.drop_front(agent);
                std::erase_if(workers_, [&](const auto& entry) {
                  if (entry.second.agent == agent) desk_.forget(entry.first);
                  return entry.second.agent == agent;
                });
                if (outcome_ && pool_.empty()) loop_.stop();
              }};
}

launcher::Outcome Supervisor::run() {
  console_.open(spec_.elastic->start_size);
  const auto hosts_by_rank = [this] {
    std::vector<std::string> names;
    for (const int id : membership_.members()) {
      if (workers_.contains(id)) names.push_back(workers_.at(id).host);
    }
    return names;
  };
  const launcher::StatusServer status(loop_, store_,
                                      {launcher::program_words(spec_).front(), hosts_by_rank,
                                       [this](const auto& answers) { deliver(answers); }});
  if (spec_.elastic->script.empty()) {
    const std::vector<discovery::Host> needed = launcher::hosts_to_reach(spec_);
    listed({.hosts = spec_.hosts.empty() ? needed : spec_.hosts});
  } else {
    script_.emplace(loop_, *spec_.elastic,
                    DiscoveryScript::Callbacks{[this](const auto& list) { listed(list); },
                                               [this](const auto& why) { listing_failed(why); }});
  }
  loop_.run();
  return outcome_.value_or(launcher::Outcome{});
}

void Supervisor::listed(const discovery::HostList& list) {
  if (outcome_) return;
  has_list_ = true;
  if (!std::exchange(listing_failure_, "").empty()) {
    console_.announce("the discovery script works again");
  }
  for (const std::string& warning : list.warnings) {
    if (warned_.insert(warning).second) console_.announce("warning: discovery script: " + warning);
  }
  membership_.hosts_listed(pool_.list(list.hosts));
  advance();
}

void Supervisor::listing_failed(const std::string& why) {
  if (outcome_) return;
  if (!has_list_) return stop({kBadInputStatus, why, attempt_.restarts > 0}, SIGTERM);
  if (std::exchange(listing_failure_, why) == why) return;
  console_.announce(sformat("warning: {}\n  Its last list of hosts stays in force.", why));
}

void Supervisor::host_failed(const std::string& name, const std::string& why, int status) {
  // At the start, a host that cannot run the job means a mistake in the command.
  if (status != 0 && !input_) return stop({status, why}, SIGTERM);
  membership_.host_failed(name, why, Clock::now());
  advance();
}

void Supervisor::handle(int agent, protocol::Output& message) {
  const protocol::Credit credit{message.id, static_cast<uint32_t>(message.bytes.size())};
  console_.write(message, workers_.at(message.id.index).rank,
                 [self = std::weak_ptr(self_), agent, credit] {
                   if (const auto alive = self.lock()) (*alive)->pool_.send(agent, credit);
                 });
}

void Supervisor::handle(int, protocol::Exit& message) {
  console_.end_lines(message.id, workers_.at(message.id.index).rank);
  desk_.forget(message.id.index);
  const bool killed = message.signal == SIGKILL || message.signal == SIGTERM;
  membership_.exited(message.id.index,
                     {message.status(), launcher::describe_exit(message),
                      launcher::last_words(message), killed && !message.out_of_memory},
                     Clock::now());
  advance();
}

void Supervisor::handle(int, protocol::InputTaken&) {
  if (input_) input_->read_more();
}

void Supervisor::handle(int agent, protocol::Finished& message) {
  if (message.survivors.empty()) return;
  console_.announce(launcher::survivors_warning(pool_.name_of(agent), message));
}

void Supervisor::handle(int agent, rendezvous::Request& message) {
  try {
    if (!desk_.handle(agent, message, Clock::now())) {
      return deliver(store_.handle(agent, std::move(message)));
    }
  } catch (const Error& error) {
    console_.announce(sformat("warning: {}", error.what()));
  }
  advance();
}

void Supervisor::advance() {
  if (outcome_) return;
  for (const Action& action : membership_.advance(Clock::now())) {
    std::visit([this](const auto& held) { apply(held); }, action);
  }
  if (const auto deadline = membership_.deadline()) {
    deadline_.after(*deadline - Clock::now(), [this] { advance(); });
  }
}

void Supervisor::apply(const Release& action) { pool_.release(action.host, SIGTERM); }

void Supervisor::apply(const Start& action) {
  const launcher::JobHost& host = pool_.host(action.host);
  workers_[action.worker] = {action.host, host.agent, action.place.rank};
  console_.open(action.place.size);
  protocol::Spawn spawn =
      launcher::elastic_spawn(spec_, host, action.place, attempt_, action.worker);
  spawn.output_window = kOutputWindow;
  pool_.send(host.agent, spawn);
  if (spec_.verbose) {
    console_.announce(sformat("starting a worker in slot {} of {}, at {} ({}); {}",
                              action.place.local_rank, host.name, host.interface.address,
                              host.interface.name, device_probe::summarize(host.report.devices)));
  }
  if (!spawn.takes_input) return;
  input_.emplace(loop_, [this, agent = host.agent](std::string bytes) {
    pool_.send(agent, protocol::Input{std::move(bytes)});
  });
}

void Supervisor::apply(const BeginRound& action) {
  store_.forget(serves_one_round);
  desk_.begin_round(action.round);
}

void Supervisor::apply(const Assign& action) {
  Worker& worker = workers_.at(action.worker);
  console_.open(action.place.size);
  console_.end_lines(protocol::ProcessId::rank(action.worker), std::exchange(worker.rank, action.place.rank));
  const bool users_choice = launcher::requested_variables(spec_).contains("HVDRUN_ADDRESS");
  desk_.assign(action.worker, action.place,
               users_choice ? "" : pool_.host(worker.host).interface.address);
}

void Supervisor::apply(const Kill& action) {
  pool_.send(workers_.at(action.worker).agent, protocol::Kill{protocol::ProcessId::rank(action.worker)});
}

void Supervisor::apply(const AskForChange&) {
  desk_.ask_for_change();
  notify_horovod();
}

void Supervisor::notify_horovod() {
  if (outcome_ || !desk_.notify_horovod()) return;
  notices_.after(kNoticeInterval, [this] { notify_horovod(); });
}

void Supervisor::apply(const EndJob& action) {
  const bool ever_ran = input_ || attempt_.restarts > 0;
  stop({action.status, action.report, action.status != 0 && ever_ran}, SIGTERM);
}

void Supervisor::stop(launcher::Outcome outcome, int signal) {
  if (outcome_) return;
  outcome_ = std::move(outcome);
  stopping_since_ = Clock::now();
  pool_.release_all(signal);
  if (pool_.empty()) loop_.stop();
}

void Supervisor::on_signal(int signal) {
  if (signals_.pass_on(signal)) return;
  if (outcome_ && signal == SIGINT && Clock::now() - stopping_since_ > launcher::kSameKeyPress) {
    return pool_.release_all(SIGKILL);
  }
  stop({128 + signal, "stopped by " + protocol::signal_name(signal)},
       signal == SIGHUP ? SIGTERM : signal);
}

void Supervisor::on_output_closed() { stop({128 + SIGPIPE}, SIGTERM); }

void Supervisor::deliver(const rendezvous::Store::Answers& answers) {
  for (const auto& [agent, reply] : answers) pool_.send(agent, reply);
}

}  // namespace hvdrun::elastic
