#include "launcher/hosts/host_admission.h"

#include <algorithm>

#include "base/text.h"
#include "launcher/hosts/health_check.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/spec/start_failure.h"
#include "launcher/sync/job_code.h"

namespace hvdrun::launcher {
namespace {

// Enough for TCP's first retry. Training waits for this check.
constexpr Duration kLinkCheckLimit = std::chrono::seconds(2);

/// Guesses the address that later hosts will reach. The job's first host has no peer to test with.
device_probe::Interface likely_address(const JobHost& host, const InterfaceFilter& filter) {
  const AddressChoice::Host listed{host.name, host.report.interfaces};
  try {
    return AddressChoice({listed, listed}, filter).candidates(0).front();
  } catch (const InputError&) {
    return AddressChoice({listed}, filter).candidates(0).front();  // Loopback will do.
  }
}

}  // namespace

void HostAdmission::list(const std::vector<discovery::Host>& hosts) {
  names_.list(hosts);
  relist();
}

void HostAdmission::relist() {
  for (auto& [name, host] : hosts_) {
    if (!host.probed || !names_.find(name)) continue;
    const int slots = host.job.ranks;
    or_refuse(host, [&] { describe(host); });
    if (host.admitted && host.job.ranks != slots) callbacks_.ready(host.job);
  }
  callbacks_.listed(names_.names());
}

void HostAdmission::admit(const std::string& name, std::set<std::string> must_reach) {
  // The host may have left the list meanwhile. The caller is told of that change next.
  const discovery::Host* listed = names_.find(name);
  if (!listed) return;
  const int agent = pool_.connect(*listed);
  pool_[agent].name = name;
  hosts_[name] = {.job = {.agent = agent, .name = name}, .must_reach = std::move(must_reach)};
}

void HostAdmission::release(const std::string& name, const protocol::Stop& order) {
  if (const auto entry = hosts_.extract(name)) pool_.release(entry.mapped().job.agent, order);
}

void HostAdmission::probed(int agent) {
  Host* const host = find(agent);
  if (!host || !names_.find(host->job.name)) return;
  const std::string& name = host->job.name;
  const std::string& identity = pool_[agent].connection->report().identity;
  const auto twin = std::ranges::find_if(hosts_, [&](const auto& entry) {
    const Host& other = entry.second;
    return other.probed && !identity.empty() && other.job.report.identity == identity &&
           (other.pinned || names_.find(entry.first));
  });
  if (twin != hosts_.end()) {
    if (twin->second.pinned || names_.comes_before(twin->first, name)) {
      names_.fold(name, twin->first, identity);
      return relist();
    }
    names_.fold(twin->first, name, identity);
    twin->second.admitted = twin->second.probed = false;
  }
  if (names_.confirm(name, identity) || twin != hosts_.end()) relist();
  if (!names_.find(name)) return;
  or_refuse(*host, [&] {
    describe(*host);
    JobHost fullest = host->job;
    fullest.ranks = std::min(fullest.ranks, spec_.elastic->max_size);
    check_hosts(spec_, {.hosts = {fullest}});
    follow_scripts(spec_, {fullest});
    if (spec_.code) spec_.code->scripts().set_ranks_running(true);
    host->probed = true;
    pool_.listen(agent);  // Now, before its ranks can take the last port.
    if (spec_.restarts.health_check.empty()) return try_next_peers(*host);
    pool_.send(agent, health_check_of(spec_));
  });
}

void HostAdmission::health_checked(int agent, const protocol::HealthChecked& result) {
  Host* const host = find(agent);
  if (!host || !host->probed) return;
  const std::string problem = health_problem(spec_, result);
  if (!problem.empty()) return callbacks_.refused(host->job.name, problem, 0);
  or_refuse(*host, [&] { try_next_peers(*host); });
}

void HostAdmission::describe(Host& host) {
  JobHost job =
      job_host(spec_, *names_.find(host.job.name), pool_[host.job.agent].connection->report());
  job.agent = host.job.agent;
  job.name = host.job.name;
  job.interface = host.job.interface;
  host.job = std::move(job);
}

/// Hosts that are admitted during a trial join the next trial, so newcomers also test each other.
void HostAdmission::try_next_peers(Host& newcomer) {
  std::vector<int> agents;
  std::vector<AddressChoice::Host> addresses;
  const auto add = [&](const Host& host) {
    agents.push_back(host.job.agent);
    addresses.push_back({host.job.name, host.settled ? std::vector{host.job.interface}
                                                     : host.job.report.interfaces});
  };
  add(newcomer);
  for (const auto& [name, other] : hosts_) {
    if (!other.admitted || newcomer.reached.contains(other.job.agent)) continue;
    const bool has_room = newcomer.reached.size() + agents.size() <= AddressChoice::kMaxCallers;
    if (has_room || newcomer.must_reach.contains(name)) add(other);
  }
  if (agents.size() > 1) {
    pool_.try_addresses(agents, {addresses, pool_.filter(), AddressChoice::Calls::kWithTheFirst},
                        kTrialLimit,
                        [this, agents](const AddressTrial& trial) { tried(agents, trial); });
    return;
  }
  if (!newcomer.settled) newcomer.job.interface = likely_address(newcomer.job, pool_.filter());
  newcomer.admitted = true;
  callbacks_.ready(newcomer.job);
}

void HostAdmission::tried(const std::vector<int>& agents, const AddressTrial& trial) {
  Host* const newcomer = find(agents.front());
  if (!newcomer || !newcomer->probed) return;
  const auto lost = trial.lost_agent();
  const auto chosen = trial.choice().choice(AddressChoice::WaitLimit::kSettle);
  if (lost == agents.front()) {
    return callbacks_.refused(newcomer->job.name, "its agent stopped answering", 0);
  }
  if (lost) {
    newcomer->reached.insert(*lost);  // The pool handles the lost host, so just skip it.
  } else if (!chosen) {
    Host* const obstacle = idle_obstacle(*newcomer, trial.choice());
    Host& loser = obstacle ? *obstacle : *newcomer;
    loser.admitted = false;
    callbacks_.refused(loser.job.name, short_list(trial.describe_blocked(), 2), 0);
    if (!obstacle) return;
  }
  for (size_t i = 0; chosen && i < agents.size(); ++i) {
    Host* const host = find(agents[i]);
    // Another trial may have settled the host on a different address, which is tried next.
    if (!host || (host->settled && host->job.interface.address != (*chosen)[i].address)) continue;
    if (host != newcomer) newcomer->reached.insert(agents[i]);
    if (std::exchange(host->settled, true)) continue;
    host->job.interface = (*chosen)[i];
    if (host->admitted) callbacks_.ready(host->job);
  }
  or_refuse(*newcomer, [&] { try_next_peers(*newcomer); });
}

/// Returns a host without processes that has now been the only obstacle for two newcomers, or null.
/// It may have been admitted only because it came first, and must not keep all other hosts out.
HostAdmission::Host* HostAdmission::idle_obstacle(const Host& newcomer,
                                                  const AddressChoice& choice) {
  std::set<std::string> peers;
  for (const auto& [caller, callee] : choice.blocked_pairs()) peers.insert({caller, callee});
  peers.erase(newcomer.job.name);
  const auto peer = peers.size() == 1 ? hosts_.find(*peers.begin()) : hosts_.end();
  if (peer == hosts_.end() || peer->second.pinned) return nullptr;
  return ++peer->second.newcomers_blocked >= 2 ? &peer->second : nullptr;
}

void HostAdmission::check_links(const std::set<std::string>& suspects) {
  std::vector<int> agents;
  std::vector<AddressChoice::Host> addresses;
  for (const bool suspected : {true, false}) {
    for (const auto& [name, host] : hosts_) {
      if (!host.pinned || !host.settled || suspects.contains(name) != suspected) continue;
      if (agents.size() > AddressChoice::kMaxCallers) break;
      agents.push_back(host.job.agent);
      addresses.push_back({name, {host.job.interface}});
    }
  }
  if (agents.size() < 2) return callbacks_.links_checked({});
  pool_.try_addresses(agents, {addresses, pool_.filter()}, kLinkCheckLimit,
                      [this, suspects](const AddressTrial& trial) {
                        // Calls that were cut short by the loss of a host prove nothing.
                        if (trial.lost_agent()) return check_links(suspects);
                        callbacks_.links_checked(trial.choice().blocked_pairs());
                      });
}

HostAdmission::Host* HostAdmission::find(int agent) {
  if (!pool_.agents().contains(agent)) return nullptr;
  const auto found = hosts_.find(pool_[agent].name);
  return found != hosts_.end() && found->second.job.agent == agent ? &found->second : nullptr;
}

void HostAdmission::or_refuse(Host& host, const std::function<void()>& step) const {
  try {
    step();
  } catch (const StartFailure& failure) {
    callbacks_.refused(host.job.name, failure.what(), failure.status());
  } catch (const InputError& error) {
    callbacks_.refused(host.job.name, error.what(), kBadInputStatus);
  }
}

}  // namespace hvdrun::launcher
