#include "launcher/job/supervisor.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/format.h"
#include "launcher/protocol/mpi_flavor.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/grace.h"
#include "launcher/status/status_server.h"

namespace hvdrun::launcher {
namespace {

std::map<ProcessId, int> hosts_by_id(const std::vector<Task>& tasks) {
  std::map<ProcessId, int> hosts;
  for (const Task& task : tasks) hosts[task.spawn.id] = task.host;
  return hosts;
}

uint32_t output_window(size_t processes) {
  return std::clamp<size_t>((size_t{16} << 20) / processes, 16 << 10, 512 << 10);
}

}  // namespace

Supervisor::Supervisor(const JobSpec& spec, Fleet& fleet, const Layout& layout,
                       std::vector<Task> tasks, rendezvous::Store& store, Console& console)
    : spec_(spec),
      fleet_(fleet),
      layout_(layout),
      tasks_(std::move(tasks)),
      store_(store),
      console_(console),
      life_(hosts_by_id(tasks_), grace_of(spec).after_signal),
      deadline_(fleet.loop()),
      signals_(fleet.loop(), [this](const auto& message) { send_to_all(message); }) {}

Outcome Supervisor::run() {
  for (Task& task : tasks_) {
    task.spawn.output_window = output_window(tasks_.size());
    agent_of(task.host).send(task.spawn);
  }
  input_.emplace(fleet_.loop(), [this](std::string bytes) {
    agent_of(0).send(protocol::Input{std::move(bytes)});
  });

  const auto hosts_by_rank = [this] {
    std::vector<std::string> names;
    names.reserve(layout_.plan.size());
    for (const auto& place : layout_.plan) names.push_back(layout_.hosts[place.host].name);
    return names;
  };
  StatusServer status(fleet_.loop(), store_,
                      {program_words(spec_).front(), hosts_by_rank,
                       [this](const auto& answers) { deliver(answers); }});

  std::map<int, int> host_of;
  for (int host = 0; host < std::ssize(layout_.hosts); ++host) {
    host_of[layout_.hosts[host].agent] = host;
  }
  fleet_.run({.message =
                  [&](int agent, protocol::ToLauncher& message) {
                    std::visit([&](auto& held) { handle(host_of.at(agent), held); }, message);
                  },
              .ended = [&](int agent) { host_ended(host_of.at(agent)); }});
  return outcome_of(life_, layout_);
}

void Supervisor::handle(int host, protocol::Output& message) {
  // mpirun takes being stopped for a crash, and says so at length.
  if (!message.id.is_rank() && life_.stopping()) return;
  const protocol::Credit credit{message.id, static_cast<uint32_t>(message.bytes.size())};
  if (!message.id.is_rank()) mpi::drop_harmless_warning(message.bytes);
  console_.write(message, message.id.is_rank() ? std::optional(message.id.index) : std::nullopt,
                 [self = std::weak_ptr(self_), host, credit] {
    if (const auto alive = self.lock()) (*alive)->agent_of(host).send(credit);
  });
}

void Supervisor::handle(int host, protocol::Exit& message) {
  if (message.id.is_rank()) {
    console_.end_lines(message.id, message.id.index);
    const std::string news =
        sformat("rank {} on {} {}", message.id.index, layout_.hosts[host].name, describe_exit(message));
    if (spec_.verbose) console_.announce(news);
    deliver(store_.end_waits(message.id.index, news));
  }
  apply(life_.exited(std::move(message), Clock::now()));
}

void Supervisor::handle(int, protocol::InputTaken&) { input_->read_more(); }

void Supervisor::handle(int host, protocol::Fault& message) {
  apply(life_.host_failed(host, message.message, Clock::now()));
}

void Supervisor::handle(int, protocol::Preempted&) { on_signal(SIGTERM); }

void Supervisor::handle(int host, protocol::Finished& message) {
  if (message.survivors.empty()) return;
  console_.announce(survivors_warning(layout_.hosts[host].name, message));
}

void Supervisor::handle(int host, rendezvous::Request& message) {
  deliver(store_.handle(host, std::move(message)));
}

void Supervisor::host_ended(int host) {
  const std::string reason = agent_of(host).failure().message;
  store_.drop_front(host);
  life_.host_ended(host);
  if (!reason.empty()) {
    const std::string news = sformat("{} was lost: {}", layout_.hosts[host].name, reason);
    for (const auto& place : layout_.plan) {
      if (place.host == host) deliver(store_.end_waits(place.rank, news));
    }
  }
  apply(life_.host_failed(host, reason.empty() ? "its agent ended" : reason, Clock::now()));
  const Incident* cause = life_.cause();
  const bool is_cause = cause && cause->kind == Incident::Kind::kHostLost && cause->host == host;
  if (!reason.empty() && !is_cause) {
    console_.announce(sformat("warning: lost {}: {}", layout_.hosts[host].name, reason));
  }
}

void Supervisor::on_signal(int signal) {
  if (signals_.pass_on(signal)) return;
  signalled_ = true;
  const LifeCycle::Actions actions = life_.signalled(signal, Clock::now());
  if (spec_.verbose) console_.announce("got " + protocol::signal_name(signal));
  apply(actions);
}

void Supervisor::on_output_closed() { apply(life_.output_closed(Clock::now())); }

void Supervisor::apply(const LifeCycle::Actions& actions) {
  for (const LifeCycle::Action& action : actions) {
    if (const auto* stop = std::get_if<LifeCycle::StopHosts>(&action)) {
      const Grace grace = grace_of(spec_);
      send_to_all(protocol::Stop{stop->signal, to_seconds(signalled_ ? grace.after_signal : grace.after_failure)});
    } else {
      agent_of(std::get<LifeCycle::AbandonHost>(action).host)
          .end({.message = "it did not answer when told to stop"});
    }
  }
  if (life_.stopping() && !life_.ranks_running() && !std::exchange(helpers_released_, true)) {
    send_to_all(protocol::ReleaseHelpers{});
  }
  if (life_.done()) {
    deadline_.cancel();
    fleet_.loop().stop();
  } else if (const auto deadline = life_.deadline()) {
    deadline_.after(*deadline - Clock::now(), [this] { apply(life_.tick(Clock::now())); });
  }
}

void Supervisor::deliver(const rendezvous::Store::Answers& answers) {
  for (const auto& [host, reply] : answers) agent_of(host).send(reply);
}

void Supervisor::send_to_all(const protocol::ToAgent& message) {
  for (const JobHost& host : layout_.hosts) fleet_[host.agent].send(message);
}

}  // namespace hvdrun::launcher
