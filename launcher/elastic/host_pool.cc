#include "launcher/elastic/host_pool.h"

#include <algorithm>
#include <csignal>

#include "base/fd.h"
#include "base/format.h"
#include "launcher/elastic/actions.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/job/life_cycle.h"
#include "launcher/protocol/token.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/grace.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;
using launcher::JobHost;
using launcher::kWaitAfterKill;
using launcher::kWaitForHosts;
using State = AgentConnection::State;

constexpr size_t kMostParties = 9;
constexpr Duration kAdmissionLimit = 8s;  // Enough for TCP's third retry.

}  // namespace

HostPool::HostPool(EventLoop& loop, const launcher::JobSpec& spec, Callbacks callbacks)
    : loop_(loop),
      spec_(spec),
      callbacks_(std::move(callbacks)),
      filter_(spec.network.interfaces),
      connector_(loop, spec.transport),
      secret_(protocol::make_token()),
      admitter_(loop) {}

std::vector<std::string> HostPool::list(const std::vector<discovery::Host>& hosts) {
  std::vector<std::string> names;
  listed_.clear();
  for (const discovery::Host& host : hosts) {
    if (host.slots == 0) continue;
    // One name can lead to several machines, through different ports.
    names.push_back(host.port ? sformat("{}-{}", host.name, *host.port) : host.name);
    listed_[names.back()] = host;
  }
  for (auto& [number, agent] : agents_) {
    if (agent.stage == Agent::Stage::kReleased) continue;
    const auto found = listed_.find(agent.host.name);
    if (found == listed_.end() || found->second.slots == agent.listed.slots) continue;
    agent.listed.slots = found->second.slots;
    if (agent.stage != Agent::Stage::kConnecting) describe(agent);
    if (agent.stage == Agent::Stage::kReady) callbacks_.ready(agent.host.name, agent.host.ranks);
  }
  return names;
}

void HostPool::connect(const std::string& name) {
  const int number = agent_of_[name] = next_agent_++;
  reserve_descriptors(8 * (agents_.size() + 1));
  Agent& agent = agents_.try_emplace(number, loop_).first->second;
  agent.listed = listed_.at(name);
  agent.host = {.agent = number, .name = name};
  agent.connection = std::make_unique<AgentConnection>(
      loop_, connector_, agent.listed,
      AgentConnection::Callbacks{
          .setup = [this](bool local) { return launcher::agent_setup(spec_, local); },
          .state_changed = [this, &agent] { state_changed(agent); },
          .message = [this, &agent](protocol::ToLauncher& message) { receive(agent, message); }});
  const Duration limit = std::max(spec_.start_timeout, spec_.transport.wait_for_hosts);
  agent.timer.after(limit, [this, &agent, limit] {
    const std::string& last = agent.connection->failure().message;
    fail(agent, last.empty() ? sformat("no answer within {:g} s", to_seconds(limit)) : last);
  });
}

void HostPool::state_changed(Agent& agent) {
  const State state = agent.connection->state();
  // The connection bounds the probe itself, and a hung driver is only a warning.
  if (state == State::kProbing && agent.stage == Agent::Stage::kConnecting) agent.timer.cancel();
  if (state == State::kReady && agent.stage == Agent::Stage::kConnecting) return check(agent);
  if (state != State::kEnded) return;
  const transport::Failure failure = agent.connection->failure();
  fail(agent, (failure.message.empty() ? "its agent ended" : failure.message) +
                  (failure.hint.empty() ? "" : "\n  " + failure.hint));
  // The connection is still in the middle of this call.
  agent.timer.after({}, [this, number = agent.host.agent] {
    agents_.erase(number);
    callbacks_.ended(number);
  });
}

void HostPool::describe(Agent& agent) {
  JobHost host = launcher::job_host(spec_, agent.listed, agent.connection->report());
  host.agent = agent.host.agent;
  host.name = agent.host.name;
  host.interface = agent.host.interface;
  agent.host = std::move(host);
}

void HostPool::check(Agent& agent) {
  try {
    describe(agent);
    JobHost fullest = agent.host;
    if (spec_.elastic) fullest.ranks = std::min(fullest.ranks, spec_.elastic->max_size);
    launcher::check_hosts(spec_, {.hosts = {fullest}});
  } catch (const launcher::StartFailure& failure) {
    return fail(agent, failure.what(), failure.status());
  } catch (const InputError& error) {
    return fail(agent, error.what(), kBadInputStatus);
  }
  agent.stage = Agent::Stage::kListening;
  agent.timer.after(spec_.start_timeout,
                    [this, &agent] { fail(agent, "it did not open a port in time"); });
  agent.connection->send(protocol::Listen{token_of(agent)});
}

void HostPool::receive(Agent& agent, protocol::ToLauncher& message) {
  const bool released = agent.stage == Agent::Stage::kReleased;
  if (const auto* listening = std::get_if<protocol::Listening>(&message)) {
    if (released) return;
    agent.port = listening->port;
    agent.stage = Agent::Stage::kQueued;
    agent.timer.cancel();
    admit_soon();
  } else if (const auto* dialed = std::get_if<protocol::Dialed>(&message)) {
    if (admission_) admission_->answered(agent.host.agent, *dialed);
  } else if (const auto* fault = std::get_if<protocol::Fault>(&message)) {
    fail(agent, fault->message);
  } else if (std::holds_alternative<protocol::Preempted>(message)) {
    if (!released) callbacks_.preempted(agent.host.name);
  } else {
    callbacks_.message(agent.host.agent, message);
  }
}

void HostPool::admit_soon() {
  admitter_.after({}, [this] { admit_next(); });
}

/// One at a time, so that a host which reaches nobody spoils no other's trial.
void HostPool::admit_next() {
  for (auto& [number, agent] : agents_) {
    if (admission_) return;
    if (agent.stage != Agent::Stage::kQueued) continue;
    try {
      admit(agent);
    } catch (const InputError& error) {
      fail(agent, error.what(), kBadInputStatus);
    }
  }
}

void HostPool::admit(Agent& agent) {
  std::vector<Agent*> agents{&agent};
  for (auto& [number, other] : agents_) {
    if (other.stage != Agent::Stage::kReady) continue;
    if (other.host.report.identity == agent.host.report.identity) {
      agent.host.interface = other.host.interface;
      agent.settled = other.settled;
      return make_ready(agent);
    }
    if (agents.size() < kMostParties) agents.push_back(&other);
  }
  if (agents.size() == 1) {
    agent.host.interface = likely_address(agent.host, filter_);
    return make_ready(agent);
  }
  std::vector<Admission::Party> parties;
  parties.reserve(agents.size());
  for (Agent* each : agents) {
    parties.push_back(
        {each->connection.get(), &each->host, each->settled, each->port, token_of(*each)});
  }
  const auto done = [this, agents](const auto& interfaces, const std::string& why) {
    admission_.reset();
    admit_soon();
    if (interfaces.empty()) return fail(*agents[0], why);
    for (size_t i = 0; i < agents.size(); ++i) {
      agents[i]->host.interface = interfaces[i];
      agents[i]->settled = true;
    }
    make_ready(*agents[0]);
  };
  next_call_ += kMostParties;
  admission_.emplace(loop_, std::move(parties), filter_, next_call_, kAdmissionLimit, done);
}

void HostPool::make_ready(Agent& agent) {
  agent.stage = Agent::Stage::kReady;
  callbacks_.ready(agent.host.name, agent.host.ranks);
}

void HostPool::fail(Agent& agent, const std::string& why, int status) {
  if (agent.stage != Agent::Stage::kReleased) callbacks_.failed(agent.host.name, why, status);
}

void HostPool::release(const std::string& name, int signal) {
  if (const auto entry = agent_of_.extract(name)) stop(agents_.at(entry.mapped()), signal);
}

void HostPool::release_all(int signal) {
  agent_of_.clear();
  for (auto& [number, agent] : agents_) stop(agent, signal);
}

void HostPool::stop(Agent& agent, int signal) {
  agent.stage = Agent::Stage::kReleased;
  if (admission_ && admission_->position_of(agent.host.agent)) {
    admission_.reset();
    admit_soon();
  }
  AgentConnection& connection = *agent.connection;
  if (connection.state() == State::kEnded) return;
  const Duration grace = launcher::grace_of(spec_).after_signal;
  connection.send(protocol::Stop{signal, to_seconds(grace)});
  const Duration limit = connection.state() != State::kReady ? Duration()
                         : signal == SIGKILL                 ? kWaitAfterKill
                                                             : grace + kWaitForHosts;
  agent.timer.after(limit, [&connection] { connection.end(); });
}

void HostPool::send(int agent, const protocol::ToAgent& message) {
  const auto found = agents_.find(agent);
  if (found != agents_.end()) found->second.connection->send(message);
}

void HostPool::send_to_all(const protocol::ToAgent& message) {
  for (auto& [number, agent] : agents_) agent.connection->send(message);
}

const JobHost& HostPool::host(const std::string& name) const {
  return agents_.at(agent_of_.at(name)).host;
}

std::string HostPool::token_of(const Agent& agent) const {
  return sformat("hvdrun {} {}\n", secret_, agent.host.agent);
}

}  // namespace hvdrun::elastic
