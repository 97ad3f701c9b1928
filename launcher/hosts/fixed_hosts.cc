#include "launcher/hosts/fixed_hosts.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/port_demand.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using State = AgentConnection::State;

constexpr Duration kSlow = 3s;
constexpr size_t kPairsShown = 8;

std::string blocked_report(const JobSpec& spec, const std::vector<std::string>& pairs) {
  std::string report = "the hosts cannot all reach each other, so no rank was started";
  for (size_t i = 0; i < std::min(pairs.size(), kPairsShown); ++i) report += "\n  " + pairs[i];
  if (pairs.size() > kPairsShown) report += sformat("\n  and {} more", pairs.size() - kPairsShown);
  if (const auto ports = spec.network.ports) {
    return report + sformat("\n  Open TCP ports {}-{} between them.", ports->low, ports->high);
  }
  return report + "\n  Open TCP between them, or name the ports that are open with --port-range.";
}

/// Whether every host has an address that the others reached.
bool set_addresses(const AddressChoice& choice, std::vector<JobHost>& hosts) {
  const auto chosen = choice.choice(AddressChoice::WaitLimit::kSettle);
  for (int host = 0; host < std::ssize(hosts); ++host) {
    hosts[host].interface =
        chosen ? (*chosen)[host] : choice.reached(host).value_or(device_probe::Interface{});
  }
  return chosen.has_value();
}

}  // namespace

std::string describe_pending(HostPool& pool, const std::set<int>& pending) {
  std::vector<std::string> waiting;
  for (const int agent : pending) {
    const AgentConnection& connection = *pool[agent].connection;
    std::string step = connection.failure().message;
    if (step.empty() && pool[agent].sync) step = "syncing";
    if (step.empty()) step = connection.state() == State::kProbing ? "probing" : "connecting";
    waiting.push_back(sformat("{} ({})", pool[agent].name, step));
  }
  return sformat("waiting for {} of {}: {}", waiting.size(), count_of(pool.agents().size(), "host"),
                 short_list(waiting));
}

void connect_all(HostPool& pool, const std::vector<discovery::Host>& hosts) {
  std::set<int> pending;
  for (const discovery::Host& host : hosts) pending.insert(pool.connect(host));
  if (pending.empty()) return;
  for (const int agent : pending) pool[agent].expects_trial = hosts.size() > 1;
  Timer progress(pool.loop());
  Duration pause = kSlow;
  std::function<void()> report = [&] {
    announce(describe_pending(pool, pending));
    progress.after(pause = std::min<Duration>(2 * pause, 30s), report);
  };
  progress.after(pause, report);
  const auto settled = [&](int agent) {
    if (pending.erase(agent) > 0 && pending.empty()) pool.loop().stop();
  };
  pool.run({.probed = settled, .ended = settled});
}

void require_all_ready(const HostPool& pool) {
  HostFacts causes;
  int failed = 0;
  bool were_reached = true;
  for (const auto& [number, agent] : pool.agents()) {
    const auto& [cause, message, hint] = agent.connection->failure();
    if (agent.connection->state() == State::kReady && message.empty()) continue;
    causes.add(agent.name, message + (hint.empty() ? "" : "\n    " + hint));
    ++failed;
    were_reached &= !agent.connection->transport_kind().empty();
  }
  if (failed == 0) return;
  std::string message =
      sformat("cannot {} {} of {}, so no rank was started", were_reached ? "use" : "reach", failed,
              count_of(pool.agents().size(), "host"));
  for (const auto& [cause, names] : causes.groups()) message += sformat("\n  {}: {}", names, cause);
  throw StartFailure(kHostFailureStatus, message);
}

void read_scripts_again(const JobSpec& spec, HostPool& pool, const std::vector<JobHost>& hosts) {
  std::set<int> pending;
  for (const JobHost& host : hosts) {
    if (pool[host.agent].connection->state() != State::kReady) continue;
    pending.insert(host.agent);
    pool.send(host.agent, protocol::ReadScripts{});
  }
  if (pending.empty()) return;
  Timer limit(pool.loop());
  limit.after(spec.start_timeout, [&] {
    for (const int agent : std::set(pending)) {
      pool[agent].connection->end({.message = "it could not read the job's scripts in time"});
    }
  });
  const auto settled = [&](int agent) {
    if (pending.erase(agent) > 0 && pending.empty()) pool.loop().stop();
  };
  pool.run({.message =
                [&](int agent, const protocol::ToLauncher& message) {
                  if (std::holds_alternative<protocol::ScriptsRead>(message)) settled(agent);
                },
            .ended = settled});
}

void choose_addresses(const JobSpec& spec, HostPool& pool, std::vector<JobHost>& hosts) {
  std::vector<int> agents;
  std::vector<AddressChoice::Host> listed;
  for (const JobHost& host : hosts) {
    agents.push_back(host.agent);
    listed.push_back({host.name, host.interface.address.empty() ? host.report.interfaces
                                                                : std::vector{host.interface}});
  }
  AddressChoice choice(listed, pool.filter());
  if (set_addresses(choice, hosts)) return;  // A single host needs no address trial.

  const auto done = [&](const AddressTrial& trial) {
    const bool chosen = set_addresses(trial.choice(), hosts);
    if (const auto lost = trial.lost_agent()) {
      const std::string& why = pool[*lost].connection->failure().message;
      TrialFailure failure(sformat("cannot use {}: {}", pool[*lost].name,
                                   why.empty() ? "its agent stopped answering" : why));
      failure.lost_agent = lost;
      throw TrialFailure(failure);
    }
    if (chosen) return pool.loop().stop();
    TrialFailure failure(blocked_report(spec, trial.describe_blocked()));
    failure.blocked = trial.choice().blocked_pairs();
    throw TrialFailure(failure);
  };
  const AddressTrial& trial = pool.try_addresses(agents, std::move(choice),
                                                 std::min(kTrialLimit, spec.start_timeout), done);
  Timer slow(pool.loop());
  slow.after(kSlow, [&] {
    std::vector<std::string> names;
    for (int host = 0; host < std::ssize(hosts); ++host) {
      if (!trial.choice().reached(host)) names.push_back(hosts[host].name);
    }
    if (!names.empty()) announce("waiting for the other hosts to reach " + short_list(names));
  });
  pool.run({});
}

std::vector<std::string> blocked_outside_range(HostPool& pool, const std::vector<JobHost>& hosts) {
  constexpr Duration kLimit = std::chrono::seconds(2);  // Enough for TCP's first retry.
  std::vector<int> agents;
  std::vector<AddressChoice::Host> chosen;
  for (const JobHost& host : hosts) {
    agents.push_back(host.agent);
    chosen.push_back({host.name, {host.interface}});
  }
  std::vector<std::string> blocked;
  const std::optional<PortRange> range = pool.trial_ports();
  pool.set_trial_ports(std::nullopt);
  pool.try_addresses(agents, AddressChoice(chosen, pool.filter()), kLimit,
                     [&](const AddressTrial& trial) {
                       if (!trial.choice().choice(AddressChoice::WaitLimit::kSettle))
                         blocked = trial.describe_blocked();
                       pool.loop().stop();
                     });
  pool.run({});
  pool.set_trial_ports(range);
  return blocked;
}

void require_ports_for_gpus(const JobSpec& spec, HostPool& pool,
                            const std::vector<JobHost>& hosts) {
  using enum device_probe::DeviceKind;
  const bool uses_nccl = spec.device == kGpu || spec.device == kCuda || spec.device == kRocm;
  if (!spec.network.ports || !uses_nccl || hosts.size() < 2) return;
  const std::vector<std::string> blocked = blocked_outside_range(pool, hosts);
  if (blocked.empty()) return;
  throw StartFailure(
      kHostFailureStatus,
      sformat("ports outside --port-range are closed, so no rank was started\n  {}\n  {}",
              blocked.front(), kEphemeralPortsHint));
}

}  // namespace hvdrun::launcher
