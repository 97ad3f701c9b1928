#include "launcher/hosts/host_pool.h"

#include <algorithm>
#include <csignal>

#include "base/fd.h"
#include "base/format.h"
#include "launcher/protocol/token.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/sync/host_sync.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using State = AgentConnection::State;

// How long a stopping host may take after the grace time, during which its agent still kills
// processes, and how long it may take after SIGKILL.
constexpr Duration kWaitAfterGrace = 15s;
constexpr Duration kWaitAfterKill = 3s;

}  // namespace

HostPool::HostPool(EventLoop& loop, const JobSpec& spec, Purpose purpose)
    : loop_(loop),
      spec_(spec),
      purpose_(purpose),
      filter_(spec.network.interfaces),
      connector_(loop, spec.transport),
      secret_(protocol::make_token()),
      forgetter_(loop) {
  if (spec.code) spec.code->prepare();
}

void HostPool::run(Listener listener) {
  listener_ = std::move(listener);
  try {
    loop_.run();
  } catch (...) {
    listener_ = {};
    throw;
  }
  listener_ = {};
}

void HostPool::set_idle(int number, bool idle) {
  Agent& agent = agents_.at(number);
  if (std::exchange(agent.idle, idle) == idle || agent.connection->state() == State::kEnded) return;
  busy_ += idle ? -1 : 1;
}

int HostPool::connect(const discovery::Host& host) {
  const int number = next_agent_++;
  reserve_descriptors(8 * ++live_);
  ++busy_;
  const auto setup = [this](bool local, const protocol::Setup* own) {
    if (!own && !setups_.contains(local)) setups_.emplace(local, agent_setup(spec_, local));
    protocol::Setup setup = own ? *own : setups_.at(local);
    setup.probe_libraries = purpose_ == Purpose::kSurvey;
    if (purpose_ == Purpose::kSurvey) setup.launcher_id.clear();
    if (spec_.code) spec_.code->add_to(setup);
    return setup;
  };
  Agent& agent = agents_.try_emplace(number, loop_).first->second;
  agent.listed = host;
  agent.name = host.name;
  agent.connection = std::make_unique<AgentConnection>(
      loop_, connector_, host,
      AgentConnection::Callbacks{setup, [this, number] { state_changed(number); },
                                 [this, number](auto& message) { receive(number, message); }});
  limit_connecting(agent, Clock::now());
  return number;
}

// The time counts from the last host that connected, so that a big job needs no bigger limit.
void HostPool::limit_connecting(Agent& agent, TimePoint since) {
  const transport::Options& options = spec_.transport;
  const Duration last_try = std::min(spec_.start_timeout, options.connect_timeout);
  const Duration limit =
      std::max({spec_.start_timeout, options.wait_for_hosts + last_try,
                options.slurm.groups.empty() ? Duration() : options.step_timeout});
  agent.timer.after(since + limit - Clock::now(), [this, &agent, since, limit] {
    if (last_connected_ > since) return limit_connecting(agent, last_connected_);
    transport::ConnectFailure failure = agent.connection->failure();
    if (failure.message.empty()) {
      failure = {transport::Cause::kTimeout,
                 sformat("timed out: no connection within {:g} s", to_seconds(limit)),
                 "Check that the host is up, or raise --start-timeout."};
    }
    agent.connection->end(failure);
  });
}

void HostPool::state_changed(int number) {
  Agent& agent = agents_.at(number);
  const State state = agent.connection->state();
  if (state == State::kProbing) {
    last_connected_ = Clock::now();
    // The connection has its own timeout for the probe.
    if (!agent.released) agent.timer.cancel();
    // This saves a round trip. With a range, the probe must first count the ports that are free.
    if (agent.expects_trial && !trial_ports_ && !agent.connection->is_local()) listen(number);
    if (spec_.code && spec_.code->syncs()) {
      agent.sync = std::make_shared<HostSync>(
          *spec_.code, agent.name, agent.connection->is_local(),
          [&agent](const protocol::SyncFrame& frame) { agent.connection->send(frame); });
    }
  } else if (state == State::kReady) {
    if (listener_.probed && !agent.released && !agent.idle) listener_.probed(number);
    if (watcher_.probed && !agent.released) watcher_.probed(number);
  } else {
    agent.timer.cancel();
    agent.sync.reset();
    --live_;
    if (!agent.idle) --busy_;
    if (agent.released) forget_released();
    fail(number, agent.connection->failure());
    if (listener_.ended && !agent.idle) listener_.ended(number);
    if (watcher_.ended) watcher_.ended(number);
  }
}

void HostPool::receive(int number, protocol::ToLauncher& message) {
  Agent& agent = agents_.at(number);
  if (const auto* listening = std::get_if<protocol::Listening>(&message)) {
    agent.port = listening->port;
    for (auto& [first_call, trial] : trials_) trial.listening(number, listening->port);
  } else if (const auto* dialed = std::get_if<protocol::Dialed>(&message)) {
    auto trial = trials_.upper_bound(dialed->host);
    if (trial != trials_.begin()) (--trial)->second.answered(number, *dialed);
  } else if (const auto* frame = std::get_if<protocol::SyncFrame>(&message)) {
    receive_sync(agent, *frame);
  } else if (const auto* fault = std::get_if<protocol::Fault>(&message)) {
    fail(number, {.message = fault->message});
  } else {
    const bool is_heard = listener_.message && !agent.idle;
    if (std::holds_alternative<protocol::Preempted>(message)) {
      agent.preempted = true;
      if (!is_heard) return agent.connection->end({.message = "its agent got SIGTERM"});
    }
    if (is_heard) listener_.message(number, message);
    if (watcher_.message && !agent.released) watcher_.message(number, message);
    if (std::holds_alternative<protocol::Cleared>(message)) cleared(number);
  }
}

void HostPool::receive_sync(Agent& agent, const protocol::SyncFrame& frame) {
  if (!agent.sync) throw wire::Malformed();
  agent.sync->receive(frame);
  if (agent.connection->state() != State::kReady) return;
  // The exiting agent is sending files back. Each frame restarts its timeout.
  agent.timer.after(std::max(kWaitAfterGrace, spec_.host_timeout), [&agent] {
    agent.connection->end({.message = "it did not finish with the files that its ranks wrote"});
  });
}

void HostPool::cleared(int number) {
  Agent& agent = agents_.at(number);
  if (agent.preempted && agent.stays) stop(agent, {SIGTERM, 0});
  if (!agent.stays) return;  // A later order has told it to exit after all.
  agent.timer.cancel();
  agent.port.reset();
  set_idle(number, true);
  if (listener_.ended) listener_.ended(number);
}

void HostPool::fail(int number, const transport::ConnectFailure& failure) {
  for (auto& [first_call, trial] : trials_) trial.lose(number);
  const Agent& agent = agents_.at(number);
  if (listener_.failed && !agent.released && !agent.idle) listener_.failed(number, failure);
  if (watcher_.failed && !agent.released) watcher_.failed(number, failure);
}

std::string HostPool::token_of(int agent) const {
  return sformat("hvdrun {} {}\n", secret_, agent);
}

void HostPool::listen(int agent) {
  if (agents_.at(agent).port) return;
  agents_.at(agent).port = 0;
  send(agent, protocol::Listen{token_of(agent), trial_ports_});
}

const AddressTrial& HostPool::try_addresses(const std::vector<int>& agents, AddressChoice&& choice,
                                            Duration limit,
                                            std::function<void(const AddressTrial&)> done) {
  std::vector<AddressTrial::Participant> participants;
  for (const int number : agents) {
    listen(number);
    participants.push_back({number, token_of(number), *agents_.at(number).port});
  }
  const int first_call = std::exchange(next_call_, next_call_ + std::ssize(agents));
  const auto added = trials_.try_emplace(
      first_call, loop_, std::move(participants), std::move(choice), first_call, limit,
      [this](int agent, const protocol::ToAgent& message) { send(agent, message); },
      [this, first_call, done = std::move(done)] { done(trials_.extract(first_call).mapped()); });
  return added.first->second;
}

void HostPool::set_trial_ports(std::optional<PortRange> ports) {
  trial_ports_ = ports;
  for (auto& [number, agent] : agents_) agent.port.reset();
}

void HostPool::stop_all(const protocol::Stop& order) {
  trials_.clear();
  for (auto& [number, agent] : agents_) {
    if (!agent.idle) stop(agent, order);
  }
}

void HostPool::release(int agent, const protocol::Stop& order) {
  agents_.at(agent).released = true;
  for (auto& [first_call, trial] : trials_) trial.lose(agent);
  stop(agents_.at(agent), order);
  forget_released();
}

void HostPool::stop(Agent& agent, protocol::Stop order) {
  AgentConnection& connection = *agent.connection;
  if (connection.state() == State::kEnded) return;
  if (connection.state() != State::kReady) {
    agent.released = true;
    return agent.timer.after({}, [&connection] { connection.end(); });
  }
  agent.stays = order.stay = order.stay && !agent.preempted;
  connection.send(order);
  agent.timer.after(
      order.signal == SIGKILL ? kWaitAfterKill
                              : from_seconds(order.grace_seconds) + kWaitAfterGrace,
      [&connection] { connection.end({.message = "it did not answer when told to stop"}); });
}

// Erasing is deferred, since a connection may be in the middle of a callback.
void HostPool::forget_released() {
  forgetter_.after({}, [this] {
    std::erase_if(agents_, [](const auto& entry) {
      return entry.second.released && entry.second.connection->state() == State::kEnded;
    });
  });
}

void HostPool::send(int agent, const protocol::ToAgent& message) {
  const auto found = agents_.find(agent);
  if (found == agents_.end()) return;
  Agent& receiver = found->second;
  if (receiver.sync && std::holds_alternative<protocol::Spawn>(message)) {
    receiver.sync->note_spawn(receiver.name);
  }
  receiver.connection->send(message);
}

void HostPool::send_to_all(const protocol::ToAgent& message) {
  for (auto& [number, agent] : agents_) {
    if (!agent.idle) agent.connection->send(message);
  }
}

void HostPool::suspend_all(bool suspended) {
  for (auto& [number, agent] : agents_) agent.connection->send(protocol::Suspend{suspended});
}

}  // namespace hvdrun::launcher
