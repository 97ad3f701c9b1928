#include "launcher/restart/host_supply.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/hosts/fixed_hosts.h"
#include "launcher/hosts/health_check.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/spec/start_failure.h"
#include "launcher/sync/job_code.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using Fault = HostSelection::Fault;

constexpr Duration kSlow = 3s;
// An agent whose connection is closed exits by itself, so a silent one is not waited for long.
constexpr Duration kWaitForSpares = 500ms;
constexpr Duration kWaitForMembers = 5s;

}  // namespace

HostSupply::HostSupply(EventLoop& loop, const JobSpec& spec, HostSelection::Options options,
                       Callbacks callbacks)
    : spec_(spec),
      callbacks_(std::move(callbacks)),
      pool_(loop, spec, HostPool::Purpose::kJob),
      selection_(std::move(options)),
      advancer_(loop),
      progress_(loop) {
  pool_.watch({.probed = [this](int agent) { probed(agent); },
               .failed = [this](int agent, const auto& failure) { failed(agent, failure); },
               .message =
                   [this](int agent, protocol::ToLauncher& message) {
                     const auto* result = std::get_if<protocol::HealthChecked>(&message);
                     if (result) health_checked(agent, *result);
                   }});
}

void HostSupply::list(const std::vector<discovery::Host>& hosts) {
  names_.list(hosts);
  relist();
}

void HostSupply::relist() {
  std::vector<std::pair<std::string, std::string>> unfit;
  for (auto& [name, host] : hosts_) {
    const AgentConnection& connection = *pool_[host.agent].connection;
    const discovery::Host* const listed = names_.find(name);
    if (!listed || connection.state() != AgentConnection::State::kReady) continue;
    if (host.probed && pool_[host.agent].listed == *listed) continue;
    try {
      host.probed = job_host(spec_, *listed, connection.report());
      host.probed->agent = host.agent;
      host.probed->name = name;
      pool_[host.agent].listed = *listed;
    } catch (const InputError& error) {
      if (selection_.is_first_choice(name)) throw;
      if (!host.probed) unfit.emplace_back(name, error.what());
    }
  }
  for (const auto& [name, problem] : unfit) reject(name, problem);
  selection_.list(listed_slots(), Clock::now());
  advance_soon();
}

std::vector<discovery::HostSlots> HostSupply::listed_slots() const {
  std::vector<discovery::HostSlots> slots;
  for (const std::string& name : names_.names()) {
    const auto host = hosts_.find(name);
    const bool is_probed = host != hosts_.end() && host->second.probed;
    slots.push_back(
        {name, is_probed ? host->second.probed->ranks : names_.find(name)->slots.value_or(1)});
  }
  return slots;
}

void HostSupply::probed(int agent) {
  if (!find(agent)) return;
  const std::string name = pool_[agent].name;
  if (!names_.find(name)) {
    // The host was removed from the list while it was connecting.
    disconnect(name);
    selection_.disconnected(name);
    return advance_soon();
  }
  const std::string& identity = pool_[agent].connection->report().identity;
  const auto twin = std::ranges::find_if(hosts_, [&](const auto& entry) {
    const auto& other = entry.second.probed;
    return other && !identity.empty() && other->report.identity == identity &&
           (entry.second.has_run || names_.find(entry.first));
  });
  if (twin == hosts_.end()) {
    names_.confirm(name, identity);
  } else if (twin->second.has_run || names_.comes_before(twin->first, name)) {
    names_.fold(name, twin->first, identity);
    disconnect(name);
    selection_.disconnected(name);
    return relist();
  } else {
    names_.fold(twin->first, name, identity);
  }
  selection_.connected(name);
  relist();
}

void HostSupply::failed(int agent, const transport::ConnectFailure& failure) {
  if (!find(agent)) return;
  const HostPool::Agent& lost = pool_[agent];
  const std::string name = lost.name;
  const bool was_running = stage_ == Stage::kRunning && !lost.idle;
  const TimePoint now = Clock::now();
  if (lost.preempted) {
    selection_.failed(name, Fault::kPreempted, "its agent got SIGTERM", now);
  } else if (!failure.message.empty() || !was_running) {
    const std::string why = failure.message.empty() ? "its agent ended" : failure.message;
    selection_.failed(name, Fault::kUnreachable,
                      failure.hint.empty() ? why : why + "\n    " + failure.hint, now);
  } else {
    selection_.disconnected(name);
  }
  if (was_running && !loss_ && (lost.preempted || !failure.message.empty())) {
    loss_ = {name, lost.connection->silent_since().value_or(now)};
  }
  if (lost.idle) {
    disconnect(name);
  } else {
    failed_agents_.push_back(agent);
    hosts_.erase(name);
  }
  advance_soon();
}

void HostSupply::health_checked(int agent, const protocol::HealthChecked& result) {
  if (!find(agent)) return;
  const std::string name = pool_[agent].name;
  end_check(name);
  const std::string problem = health_problem(spec_, result);
  problem.empty() ? selection_.passed(name) : reject(name, problem);
  advance_soon();
}

void HostSupply::reject(const std::string& name, const std::string& problem) {
  selection_.failed(name, Fault::kRejected, problem, Clock::now());
  disconnect(name);
}

void HostSupply::disconnect(const std::string& name) {
  end_check(name);
  if (const auto entry = hosts_.extract(name)) pool_.release(entry.mapped().agent, {SIGTERM, 0});
}

void HostSupply::end_check(const std::string& name) {
  if (checking_.erase(name) > 0 && checking_.empty()) {
    checking_time_ += Clock::now() - checking_since_;
  }
}

HostSupply::Host* HostSupply::find(int agent) {
  if (!pool_.agents().contains(agent)) return nullptr;
  const auto found = hosts_.find(pool_[agent].name);
  return found != hosts_.end() && found->second.agent == agent ? &found->second : nullptr;
}

// Defers advance(), so that it runs once for a burst of events, and never in the pool's callback.
void HostSupply::advance_soon() {
  advancer_.after({}, [this] { advance(); });
}

void HostSupply::advance() {
  if (stage_ != Stage::kAcquiring && stage_ != Stage::kRunning) return;
  const auto actions = selection_.advance(Clock::now());
  if (const auto deadline = selection_.deadline()) {
    advancer_.after(*deadline - Clock::now(), [this] { advance(); });
  }
  for (const auto& action : actions) std::visit([this](const auto& held) { apply(held); }, action);
}

void HostSupply::apply(const HostSelection::Connect& action) {
  const int agent = pool_.connect(*names_.find(action.host));
  pool_[agent].name = action.host;
  pool_.set_idle(agent, true);
  hosts_[action.host] = {.agent = agent};
}

void HostSupply::apply(const HostSelection::Check& action) {
  const std::string& name = action.host;
  Host& host = hosts_.at(name);
  advance_soon();
  // The job's first hosts are checked together, since a fault there is a mistake in the command.
  if (!host.vetted && !selection_.is_first_choice(name)) {
    JobHost fullest = *host.probed;
    fullest.ranks = std::min(fullest.ranks, spec_.num_proc.value_or(fullest.ranks));
    try {
      check_hosts(spec_, {.hosts = {fullest}});
    } catch (const Error& error) {
      return reject(name, error.what());
    }
    host.vetted = true;
  }
  if (spec_.restarts.health_check.empty()) return selection_.passed(name);
  if (checking_.empty()) checking_since_ = Clock::now();
  checking_.insert(name);
  pool_.send(host.agent, health_check_of(spec_));
}

void HostSupply::apply(const HostSelection::TryLinks& action) {
  std::vector<int> agents;
  std::vector<int> members;
  std::vector<AddressChoice::Host> addresses;
  for (const auto& [name, ranks] : action.lineup) {
    const Host& host = hosts_.at(name);
    agents.push_back(host.agent);
    addresses.push_back({name, host.probed->report.interfaces});
    if (pool_[host.agent].idle) continue;
    members.push_back(host.agent);
    pool_[host.agent].port.reset();  // Its agent closed that port when it started the ranks.
  }
  const auto done = [this, members, attempt = attempts_ended_](const AddressTrial& trial) {
    if (attempt == attempts_ended_) links_tried(members, trial);
  };
  try {
    AddressChoice choice(addresses, pool_.filter());
    if (agents.size() > 1) {
      pool_.try_addresses(agents, std::move(choice), std::min(kTrialLimit, spec_.start_timeout),
                          done);
      return;
    }
    selection_.links_tried({}, "", Clock::now());
  } catch (const InputError& error) {
    selection_.links_tried({}, error.what(), Clock::now());
  }
  advance_soon();
}

void HostSupply::links_tried(const std::vector<int>& members, const AddressTrial& trial) {
  // Calls that were cut short by the end of the attempt prove nothing.
  const auto has_stopped = [this](int agent) { return !find(agent) || pool_[agent].idle; };
  if (stage_ != Stage::kRunning || std::ranges::any_of(members, has_stopped)) return;
  std::vector<std::pair<std::string, std::string>> blocked;
  std::string problem;
  if (const auto lost = trial.lost_agent()) {
    // A new host has gone, so the trial is repeated for those that are left.
    if (!find(*lost)) {
      selection_.cancel_trial();
      return advance_soon();
    }
    const std::string& name = pool_[*lost].name;
    problem = sformat("the agent on {} did not answer when the links were tried", name);
    for (const int member : members) blocked.emplace_back(pool_[member].name, name);
  } else if (!trial.choice().choice(AddressChoice::WaitLimit::kSettle)) {
    blocked = trial.choice().blocked_pairs();
    problem = short_list(trial.describe_blocked(), 2);
  }
  selection_.links_tried(blocked, problem, Clock::now());
  advance_soon();
}

void HostSupply::apply(const HostSelection::Start& action) {
  chosen_ = action.lineup;
  stage_ = Stage::kPreparing;
  pool_.loop().stop();
}

void HostSupply::apply(const HostSelection::GiveUp& action) {
  if (action.report.empty()) plan_job(spec_, listed_slots());  // It throws the fitting InputError.
  throw StartFailure(kHostFailureStatus,
                     action.report.empty() ? "the listed hosts are too few" : action.report);
}

Layout HostSupply::acquire(Downtime& downtime) {
  if (stage_ == Stage::kRunning) selection_.attempt_ended();
  ++attempts_ended_;
  loss_.reset();
  for (;;) {
    for (const int agent : std::exchange(failed_agents_, {})) {
      if (stage_ == Stage::kRunning) {
        selection_.hold_until(
            pool_[agent].connection->processes_gone_by(),
            sformat("until the ranks on {} have surely been ended", pool_[agent].name));
      }
      pool_.release(agent, {SIGTERM, 0});
    }
    stage_ = Stage::kAcquiring;
    const TimePoint began = checking_since_ = Clock::now();
    checking_time_ = {};
    const auto account = [&] {
      progress_.cancel();
      if (!checking_.empty()) checking_time_ += Clock::now() - checking_since_;
      downtime.checking_health += checking_time_;
      downtime.waiting_for_hosts += Clock::now() - began - checking_time_;
    };
    report_progress(kSlow);
    advance_soon();
    try {
      while (!chosen_) pool_.run({});
    } catch (const Error&) {
      account();
      throw;
    }
    account();

    const TimePoint chosen_at = Clock::now();
    std::optional<Layout> layout = prepare(*std::exchange(chosen_, std::nullopt));
    downtime.starting += Clock::now() - chosen_at;
    if (!layout) continue;
    selection_.started(Clock::now());
    stage_ = Stage::kRunning;
    advance_soon();
    return std::move(*layout);
  }
}

void HostSupply::report_progress(Duration pause) {
  progress_.after(pause, [this, pause] {
    std::set<int> pending;
    for (const auto& [name, host] : hosts_) {
      if (!host.probed && selection_.is_first_choice(name)) pending.insert(host.agent);
    }
    if (!pending.empty()) callbacks_.announce(describe_pending(pool_, pending));
    if (!checking_.empty() && Clock::now() - checking_since_ >= kSlow / 2) {
      callbacks_.announce("waiting for the health check on " +
                          short_list({checking_.begin(), checking_.end()}));
    }
    report_progress(std::min<Duration>(2 * pause, 30s));
  });
}

std::optional<Layout> HostSupply::prepare(const Lineup& lineup) {
  Layout layout{.plan = discovery::plan_ranks(lineup, std::nullopt, spec_.hosts_source)};
  Layout unvetted;
  for (const auto& [name, ranks] : lineup) {
    Host& host = hosts_.at(name);
    JobHost& placed = layout.hosts.emplace_back(*host.probed);
    placed.ranks = ranks;
    placed.report.free_ports = pool_[host.agent].connection->report().free_ports;
    if (!std::exchange(host.vetted, true)) unvetted.hosts.push_back(placed);
  }
  if (!unvetted.hosts.empty()) check_hosts(spec_, unvetted);

  for (const JobHost& host : layout.hosts) pool_.set_idle(host.agent, false);
  if (!have_same_code(layout.hosts)) {
    for (const JobHost& host : layout.hosts) {
      if (pool_.agents().contains(host.agent)) pool_.set_idle(host.agent, true);
    }
    selection_.start_failed({}, "", Clock::now());
    return std::nullopt;
  }
  const bool is_ready = find_addresses(layout.hosts);
  for (const JobHost& host : layout.hosts) {
    if (is_ready) hosts_.at(host.name).has_run = true;
    if (!is_ready) pool_.set_idle(host.agent, true);
  }
  return is_ready ? std::optional(std::move(layout)) : std::nullopt;
}

bool HostSupply::settle_copies(const std::vector<JobHost>& hosts) {
  std::vector<std::string> sharing;
  for (const JobHost& host : hosts) {
    if (host.report.sync_copy.empty()) sharing.push_back(host.name);
  }
  const bool can_restart = spec_.restarts.limit > 0 || spec_.restarts.discovery;
  if (sharing.empty() || sharing.size() == hosts.size() || !can_restart) return true;

  // Moving ranks into a copy later would separate them from their checkpoints.
  if (std::ranges::any_of(sharing, [this](const auto& name) { return hosts_.at(name).has_run; })) {
    const std::string edited = spec_.code->edited_code();
    if (edited.empty()) return true;
    throw StartFailure(
        kBadInputStatus,
        sformat("{} has been edited since the job started, so {} would run other code "
                "than the hosts with a copy\n  Start the job again.",
                edited, short_list(sharing)));
  }
  callbacks_.announce(sformat("--sync makes a copy on {} too, so that no edit reaches a restart",
                              short_list(sharing)));
  spec_.code->copy_to_all();
  for (const std::string& name : sharing) {
    disconnect(name);
    selection_.disconnected(name);
  }
  return false;
}

bool HostSupply::have_same_code(const std::vector<JobHost>& hosts) {
  if (!spec_.code) return true;
  std::vector<JobHost> now = hosts;
  const bool is_restart = attempts_ended_ > 1;
  if (is_restart && !spec_.code->scripts().scripts().empty()) {
    read_scripts_again(spec_, pool_, hosts);
    if (!failed_agents_.empty()) return false;
    for (JobHost& host : now) host.report = pool_[host.agent].connection->report();
  }

  if (!settle_copies(now)) return false;

  std::vector<JobHost> veterans;
  std::ranges::copy_if(now, std::back_inserter(veterans),
                       [this](const JobHost& host) { return hosts_.at(host.name).has_run; });
  follow_scripts(spec_, veterans.empty() ? now : veterans);
  // The attempt's version of the scripts is now fixed, so the launcher's version no longer counts.
  spec_.code->scripts().set_ranks_running(true);
  bool are_same = true;
  for (const JobHost& host : now) {
    const std::string refusal = script_refusal(spec_, {host});
    if (!refusal.empty()) reject(host.name, refusal);
    are_same &= refusal.empty();
  }
  spec_.code->scripts().set_ranks_running(false);
  return are_same;
}

bool HostSupply::find_addresses(std::vector<JobHost>& hosts) {
  const bool are_known = std::ranges::all_of(
      hosts, [this](const JobHost& host) { return addresses_.contains(host.agent); });
  if (are_known) {
    for (JobHost& host : hosts) host.interface = addresses_.at(host.agent);
    if (!std::exchange(links_in_doubt_, false)) return true;
  }
  addresses_.clear();
  links_in_doubt_ = false;
  try {
    choose_addresses(spec_, pool_, hosts);
    if (failed_agents_.empty() && !are_known) require_ports_for_gpus(spec_, pool_, hosts);
  } catch (const TrialFailure& failure) {
    if (const auto agent = failure.lost_agent) {
      pool_[*agent].connection->end({.message = "its agent stopped answering"});
    } else if (failure.blocked.empty() && !turn_back(failure)) {
      throw;
    }
    selection_.start_failed(failure.blocked, failure.what(), Clock::now());
    return false;
  } catch (const StartFailure& failure) {
    if (failure.status() != kHostFailureStatus || !turn_back(failure)) throw;
    selection_.start_failed({}, "", Clock::now());
    return false;
  }
  if (!failed_agents_.empty()) {
    selection_.start_failed({}, "", Clock::now());
    return false;
  }
  for (const JobHost& host : hosts) addresses_[host.agent] = host.interface;
  return true;
}

bool HostSupply::turn_back(const Error& failure) {
  const std::set<std::string> newcomers = selection_.newcomers(Clock::now());
  if (newcomers.empty()) return false;
  callbacks_.announce(sformat("going back to the former hosts: {}", failure.what()));
  selection_.turn_back(newcomers, "the job could not start with it", Clock::now());
  return true;
}

void HostSupply::dismiss_all() {
  stage_ = Stage::kDismissing;
  progress_.cancel();
  pool_.stop_all({SIGTERM, 0});  // A signal may have cut an address trial short.
  std::set<int> members;
  for (const auto& [name, host] : hosts_) {
    if (host.has_run) members.insert(host.agent);
  }
  hosts_.clear();
  std::set<int> live;
  for (const auto& [agent, entry] : pool_.agents()) {
    if (entry.connection->state() != AgentConnection::State::kEnded) live.insert(agent);
  }
  if (live.empty()) return;

  Timer limit(pool_.loop());
  const std::function<void()> set_limit = [&] {
    const bool has_member =
        std::ranges::any_of(members, [&](int agent) { return live.contains(agent); });
    limit.after(live.empty() ? Duration()
                : has_member ? kWaitForMembers
                             : kWaitForSpares,
                [&] {
                  // The pool has its own timeout for an agent that still handles files.
                  const bool has_files = spec_.code && spec_.code->awaits_hosts();
                  has_files && !live.empty() ? set_limit() : pool_.loop().stop();
                });
  };
  pool_.watch({.ended = [&](int agent) {
    live.erase(agent);
    set_limit();
  }});
  set_limit();
  for (const int agent : live) pool_.release(agent, {SIGTERM, 0});
  pool_.run({});
  pool_.watch({});
}

}  // namespace hvdrun::launcher
