#include "launcher/restart/host_selection.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using HostPairs = std::set<std::pair<std::string, std::string>>;

constexpr int kConnectedSpares = 4;
// How long a job that could start without a host waits for that host to answer.
constexpr Duration kWaitLimit = 3s;
// The same wait if the alternative is a suspect host, which is likely to cause another restart.
constexpr Duration kWaitLimitForReplacement = 10s;
// A change of the list must last this long to change the job. The time doubles for a host that
// keeps coming and going.
constexpr Duration kSteadyAfter = 3s;
constexpr Duration kLongestSteadyAfter = 5min;
// A host that has caused no trouble for this long starts again from the shortest pauses.
constexpr Duration kForgiveness = 10min;
// Between tries to reach a host that the job cannot do without.
constexpr Duration kUrgentRetry = 1s;
// srun starts agents that are requested together in one step, and one dead node fails that step.
constexpr Duration kRetrySpacing = 20ms;
// A cloud's notice comes up to this long before the machine goes.
constexpr Duration kPreemptionNotice = 2min;
constexpr Duration kBlockedCooldown = 1min;
// A new host's failure undoes the change of size for this long, which covers a slow start-up.
constexpr Duration kProbation = 5min;
constexpr Duration kReminderInterval = 30s;

std::string describe(const Lineup& lineup) {
  std::vector<std::string> names;
  for (const auto& host : lineup) names.push_back(host.name);
  return sformat("{} on {}", count_of(rank_count(lineup), "rank"), short_list(names));
}

bool same(const Lineup& one, const Lineup& other) {
  return std::ranges::equal(one, other, [](const auto& a, const auto& b) {
    return a.name == b.name && a.slots == b.slots;
  });
}

/// Greedily picks hosts until every pair contains one. A tie goes to the host later in `order`.
std::set<std::string> hosts_in_the_way(HostPairs pairs, const std::vector<std::string>& order) {
  std::set<std::string> hosts;
  while (!pairs.empty()) {
    std::map<std::string, int> counts;
    for (const auto& [one, other] : pairs) {
      ++counts[one];
      ++counts[other];
    }
    const std::string worst =
        std::ranges::max_element(counts, {}, [&](const auto& entry) {
          return std::pair(entry.second, std::ranges::find(order, entry.first));
        })->first;
    std::erase_if(pairs,
                  [&](const auto& pair) { return pair.first == worst || pair.second == worst; });
    hosts.insert(worst);
  }
  return hosts;
}

}  // namespace

void HostSelection::list(const std::vector<discovery::HostSlots>& hosts, TimePoint now) {
  has_list_ = true;
  const auto note_change = [&](Host& host) {
    if (now - host.listing_changed_at > kForgiveness) host.resizes = 0;
    host.listing_changed_at = now;
  };
  listed_.clear();
  for (const auto& [name, slots] : hosts) {
    if (slots == 0) continue;
    listed_.push_back(name);
    Host& host = hosts_[name];
    if (!host.listed || (host.slots != slots && host.ranks > 0)) note_change(host);
    if (!host.listed) {
      // The name may now stand for a new machine.
      host.problem.clear();
      host.cool_until = {};
      host.barred_for.clear();
      host.was_blocked = false;
    }
    host.slots = slots;
  }
  const std::set<std::string> names(listed_.begin(), listed_.end());
  for (auto& [name, host] : hosts_) {
    if (host.listed && !names.contains(name)) note_change(host);
    host.listed = names.contains(name);
  }
}

void HostSelection::connected(const std::string& name) {
  Host& host = hosts_.at(name);
  host.state = State::kConnected;
  host.problem.clear();
}

void HostSelection::passed(const std::string& name) {
  Host& host = hosts_.at(name);
  host.state = State::kPassed;
  host.announced_problem.clear();
}

void HostSelection::failed(const std::string& name, Fault fault, const std::string& problem,
                           TimePoint now) {
  Host& host = hosts_.at(name);
  const bool is_news = fault == Fault::kRejected ? host.announced_problem != problem
                                                 : host.problem.empty() && host.ranks == 0 &&
                                                       fault != Fault::kPreempted && host.listed;
  if (is_news) {
    host.announced_problem = problem;
    actions_.emplace_back(Announce{sformat("warning: cannot use {}: {}", name, problem)});
  }
  host.state = State::kAbsent;
  host.fault = fault;
  host.problem = problem;
  host.doubtful = true;
  cool_down(host, fault == Fault::kPreempted ? kPreemptionNotice : Duration(), now);
}

void HostSelection::cool_down(Host& host, Duration at_least, TimePoint now) const {
  if (now - host.cool_until > kForgiveness) host.failures = 0;
  const double pause =
      std::exp2(std::min(++host.failures, 30)) * to_seconds(options_.shortest_cooldown);
  host.failed_at = now;
  host.cool_until = now + from_seconds(std::min(std::max(pause, to_seconds(at_least)),
                                                to_seconds(options_.longest_cooldown)));
}

void HostSelection::disconnected(const std::string& name) {
  hosts_.at(name).state = State::kAbsent;
}

void HostSelection::links_tried(const std::vector<std::pair<std::string, std::string>>& blocked,
                                const std::string& problem, TimePoint now) {
  if (!on_trial_) return;
  const Lineup tried = *std::exchange(on_trial_, std::nullopt);
  const std::set<std::string> fresh = new_hosts(tried);
  if (problem.empty()) {
    linked_ = tried;
    for (const std::string& name : fresh) hosts_.at(name).was_blocked = false;
    return;
  }
  // If a new host cannot reach a running one, drop the new host. Drop as few new hosts as possible.
  std::set<std::string> culprits;
  HostPairs among_new;
  for (const auto& [one, other] : blocked) {
    if (fresh.contains(one) != fresh.contains(other)) {
      culprits.insert(fresh.contains(one) ? one : other);
    } else if (fresh.contains(one)) {
      among_new.insert(std::minmax(one, other));
    }
  }
  if (culprits.empty()) culprits = among_new.empty() ? fresh : hosts_in_the_way(among_new, listed_);
  for (const std::string& name : culprits) {
    Host& host = hosts_.at(name);
    if (!host.is_connected()) continue;
    // Each trial uses different ports, so the text of a repeated problem differs each time.
    if (std::exchange(host.was_blocked, true)) host.announced_problem = problem;
    disconnect(name);
    failed(name, Fault::kRejected, problem, now);
  }
}

void HostSelection::suspect(const std::string& name, const std::string& why, bool is_proven,
                            TimePoint now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end()) return;
  found->second.suspicion = why;
  found->second.is_proven = is_proven;
  found->second.suspect_until = now + options_.longest_cooldown;
}

void HostSelection::acquit(const std::string& name) {
  if (const auto found = hosts_.find(name); found != hosts_.end()) found->second.suspect_until = {};
}

void HostSelection::hold_until(TimePoint time, const std::string& why) {
  if (time <= hold_until_) return;
  hold_until_ = time;
  hold_reason_ = why;
}

void HostSelection::started(TimePoint now) {
  now_ = now;
  HostFacts left_out;
  for (const auto& [name, ranks] : lineup_) {
    if (has_host(proposed_, name)) continue;
    left_out.add(name, first_line(exclusion_reason(name)));
    if (!change_.reserve.contains(name)) disconnect(name);  // This ends its standbys.
  }
  std::erase_if(change_.newcomers, [&](const std::string& name) {
    if (has_host(proposed_, name)) return false;
    const std::string why = first_line(exclusion_reason(name));
    left_out.add(name, why);
    if (hosts_.at(name).listed) hosts_.at(name).barred_for = why;
    return true;
  });
  change_.is_pending = false;
  change_.started_at = now;
  if (change_.newcomers.empty()) change_ = {};
  if (!same(lineup_, proposed_) || !left_out.groups().empty()) {
    std::string text = "running " + describe(proposed_);
    for (size_t i = 0; i < std::min(lineup_.size(), proposed_.size()); ++i) {
      const std::string& name = lineup_[i].name;
      const Host& host = hosts_.at(name);
      if (now >= host.suspect_until || name == proposed_[i].name || !has_host(proposed_, name)) {
        continue;
      }
      text += sformat("\n  Gave {} other ranks, to see whether it is at fault: {}", name,
                      host.suspicion);
    }
    for (const auto& [why, names] : left_out.groups()) {
      text += sformat("\n  Left out {}: {}", names, why);
    }
    actions_.emplace_back(Announce{text});
  }
  set_lineup(proposed_);
  for (auto& [name, host] : hosts_) {
    if (host.ranks > 0 && host.is_connected()) host.doubtful = false;
    if (host.ranks > 0 && !host.is_proven) host.suspect_until = {};
    if (host.ranks > 0) {
      host.barred_for.clear();
      host.was_blocked = false;
    }
    if (host.ranks == 0 && host.state == State::kPassed) host.state = State::kConnected;
    if (!cut_off_.contains(name)) continue;
    host.doubtful = true;
    cool_down(host, kBlockedCooldown, now);
  }
  blocked_.clear();
  cut_off_.clear();
  has_run_ = true;
  phase_ = Phase::kRunning;
}

void HostSelection::start_failed(const std::vector<std::pair<std::string, std::string>>& blocked,
                                 const std::string& report, TimePoint now) {
  phase_ = Phase::kChoosing;
  if (blocked.empty()) return;
  for (const auto& [caller, callee] : blocked) blocked_.insert(std::minmax(caller, callee));
  std::vector<std::string> order = listed_;
  std::ranges::stable_partition(order, [&](const auto& name) { return hosts_.at(name).ranks > 0; });
  cut_off_ = hosts_in_the_way(blocked_, order);
  blocked_report_ = report;
  blocked_at_ = now;
}

void HostSelection::attempt_ended() {
  for (auto& [name, host] : hosts_) {
    // Only the hosts that the job is growing for have just been checked.
    const bool is_fresh = host.ranks == 0 && phase_ == Phase::kResizing;
    if (host.state == State::kPassed && !is_fresh) host.state = State::kConnected;
    if (host.fault == Fault::kRejected) host.problem.clear();
  }
  // Only the first attempt after a change of size can undo it.
  if (change_.started_at) change_ = {};
  on_trial_.reset();
  linked_.clear();
  short_since_.reset();
  phase_ = Phase::kChoosing;
}

std::set<std::string> HostSelection::newcomers(TimePoint now) const {
  if (change_.started_at && now >= *change_.started_at + kProbation) return {};
  return change_.newcomers;
}

void HostSelection::turn_back(const std::set<std::string>& culprits, const std::string& why,
                              TimePoint now) {
  // The pause grows, so that a supply of bad hosts with new names does not keep stopping the job.
  const Duration pause = kSteadyAfter * (1 << std::min(++changes_undone_, 20));
  grow_after_ = now + std::min(pause, std::max(options_.longest_cooldown, kLongestSteadyAfter));
  for (const std::string& name : std::exchange(change_.newcomers, {})) {
    if (culprits.contains(name)) {
      hosts_.at(name).barred_for = why;
    } else {
      suspect(name, "it came with a host that failed, and is tried again later", true, now);
      hosts_.at(name).suspect_until = grow_after_;
    }
  }
  change_.is_pending = true;
  change_.started_at.reset();
}

std::vector<HostSelection::Action> HostSelection::advance(TimePoint now) {
  now_ = now;
  deadline_.reset();
  if (has_list_ && phase_ == Phase::kChoosing) {
    drop_withdrawn();
    choose();
  } else if (phase_ == Phase::kRunning) {
    if (change_.started_at && due(*change_.started_at + kProbation)) {
      change_ = {};
      changes_undone_ = 0;
    }
    drop_withdrawn();
    keep_spares();
    if (options_.follows_list) follow_list();
  }
  return std::exchange(actions_, {});
}

template <typename Predicate>
Lineup HostSelection::lineup_of(Predicate is_candidate) {
  std::vector<Candidate> candidates;
  const auto consider = [&](const std::string& name) {
    const Host& host = hosts_.at(name);
    const bool is_reserve = phase_ == Phase::kChoosing && change_.reserve.contains(name);
    if (!(is_offered(host) || is_reserve) || cut_off_.contains(name) || !is_candidate(host)) return;
    const bool stays = phase_ == Phase::kRunning && host.ranks > 0;
    const bool keeps_size = stays && !options_.demand.ranks && !is_steady(host);
    candidates.push_back({name, keeps_size ? host.ranks : host.slots,
                          !stays && (host.doubtful || !is_trusted(host))});
  };
  for (const std::string& name : listed_) consider(name);
  for (const auto& [name, ranks] : lineup_) {
    if (!hosts_.at(name).listed) consider(name);
  }
  for (const std::string& name : change_.reserve) {
    if (!hosts_.at(name).listed && hosts_.at(name).ranks == 0) consider(name);
  }
  // A spare whose check has begun is not passed over for one that connects later.
  std::ranges::stable_partition(candidates, [&](const Candidate& each) {
    return hosts_.at(each.name).state >= State::kChecking;
  });
  return fill_lineup(demand(), lineup_, std::move(candidates));
}

void HostSelection::choose() {
  if (!has_run_) {
    std::vector<Candidate> all;
    all.reserve(listed_.size());
    for (const std::string& name : listed_) all.push_back({name, hosts_.at(name).slots});
    set_lineup(fill_lineup(demand(), {}, all));
  }
  bool awaits_member = false;
  for (const auto& [name, ranks] : lineup_) {
    const Host& host = hosts_.at(name);
    if (!host.listed) continue;
    if (host.state == State::kAbsent && host.problem.empty()) connect(name);
    awaits_member |= host.is_expected();
  }

  std::set<const Host*> planned;
  for (const std::string& name : change_.newcomers) planned.insert(&hosts_.at(name));
  const auto is_planned = [&](const Host& host) {
    return !change_.is_pending || host.ranks > 0 || planned.contains(&host);
  };
  const Lineup hoped_for = lineup_of([&](const Host& host) {
    return is_offered(host) && is_trusted(host) && is_planned(host) &&
           (host.is_connected() || (host.ranks > 0 && host.is_expected()));
  });
  const bool wants_more =
      change_.is_pending ? !demand().is_met_by(hoped_for) : !demand().is_filled_by(hoped_for);
  if (wants_more) connect_to_all(false);
  if (awaits_member) return;

  Lineup best = hoped_for;
  if (wants_more && awaits_newcomer(kWaitLimit)) return;
  if (demand().is_met_by(best)) {
    keep_unproven_suspects(best);
  } else if (change_.is_pending) {
    best = lineup_of([this](const Host& host) { return host.is_connected() && is_trusted(host); });
  }
  if (!demand().is_met_by(best)) {
    best = lineup_of([](const Host& host) { return host.is_connected(); });
    if (demand().is_met_by(best) && awaits_newcomer(kWaitLimitForReplacement)) return;
  }
  if (!demand().is_met_by(best)) return wait_for_hosts(best);
  const bool is_held = !due(hold_until_);
  if (is_held && !hold_reason_.empty()) {
    actions_.emplace_back(
        Announce{sformat("waiting {:.0f} s {}", std::ceil(to_seconds(hold_until_ - now_)),
                         std::exchange(hold_reason_, ""))});
  }
  if (!check(best) || is_held) return;
  phase_ = Phase::kStarting;
  proposed_ = best;
  actions_.emplace_back(Start{std::move(best)});
}

// A smaller job lacks the highest ranks, so a bug in those ranks would go unnoticed.
void HostSelection::keep_unproven_suspects(Lineup& best) {
  if (rank_count(best) >= rank_count(lineup_)) return;
  const auto is_unproven = [this](const Host& host) {
    return now_ < host.suspect_until && !host.is_proven && host.barred_for.empty();
  };
  Lineup kept = lineup_of([&](const Host& host) {
    return host.is_connected() && is_offered(host) && (is_trusted(host) || is_unproven(host));
  });
  if (rank_count(kept) <= rank_count(best)) return;
  for (size_t i = 0; i < std::min(kept.size(), lineup_.size()); ++i) {
    const std::string& name = lineup_[i].name;
    if (kept[i].name == name && is_unproven(hosts_.at(name))) move_host(kept, name);
  }
  best = std::move(kept);
}

void HostSelection::wait_for_hosts(const Lineup& best) {
  const auto any = [this](auto holds) {
    return std::ranges::any_of(listed_, [&](const auto& name) { return holds(hosts_.at(name)); });
  };
  // The report should have every host's result.
  if (any([](const Host& host) { return host.state == State::kChecking; })) return;

  // Unless more hosts may be listed, one that was never reached is a mistake, and a failed check is
  // final.
  const auto may_come_back = [](const Host& host) {
    return host.problem.empty() || host.fault != Fault::kRejected;
  };
  const auto cut_off = std::exchange(cut_off_, {});
  const bool has_hope = (options_.follows_list && listed_.size() < options_.longest_list) ||
                        (has_run_ && demand().is_met_by(lineup_of(may_come_back)));
  cut_off_ = cut_off;
  if (!has_hope && any([](const Host& host) { return host.is_expected(); })) return;

  if (!short_since_) next_reminder_ = *(short_since_ = now_);
  const TimePoint limit = *short_since_ + options_.wait_limit;
  if (has_hope && !due(limit)) {
    connect_to_all(true);
    if (due(next_reminder_)) {
      due(next_reminder_ = now_ + kReminderInterval);
      actions_.emplace_back(
          Announce{sformat("waiting up to {:.0f} s for hosts: {}{}", to_seconds(limit - now_),
                           describe_shortage(best), describe_problems())});
    }
    if (!blocked_.empty() && due(blocked_at_ + kWaitLimit)) {
      blocked_.clear();
      cut_off_.clear();
      deadline_ = now_;
    }
    return;
  }

  phase_ = Phase::kEnded;
  const std::string problems = describe_problems();
  if (!has_run_ && !blocked_.empty()) return actions_.push_back(GiveUp{blocked_report_});
  if (!has_hope && !has_run_ && problems.empty()) return actions_.push_back(GiveUp{});
  const std::string advice =
      has_hope && !options_.wait_flag.empty()
          ? sformat("It waited {:g} s for hosts; {} sets how long.",
                    to_seconds(options_.wait_limit), options_.wait_flag)
          : "List more hosts as spares, or let the job run on fewer with --nnodes MIN:MAX.";
  actions_.emplace_back(
      GiveUp{sformat("too few hosts {}: {}{}\n  {}", has_run_ ? "are left to restart" : "to start",
                     describe_shortage(best), problems, advice)});
}

void HostSelection::keep_spares() {
  const bool is_wanted = options_.keeps_spares || options_.follows_list;
  const int members = static_cast<int>(lineup_.size());
  const int missing = demand().hosts ? std::max(demand().hosts->most - members, 0) : 0;
  int64_t room = is_wanted ? int64_t{kConnectedSpares} + missing : 0;
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    if (host.ranks > 0 || host.state == State::kAbsent) continue;
    if (room == 0 || !host.barred_for.empty()) {
      disconnect(name);
    } else if (host.is_connected() || (host.is_expected() && !due(host.dialed_at + kWaitLimit))) {
      --room;
    }
  }
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    if (room == 0 || host.ranks > 0 || host.state != State::kAbsent) continue;
    if (!host.barred_for.empty() || (!host.problem.empty() && !due(host.cool_until))) continue;
    connect(name);
    if (host.is_expected() && !due(host.dialed_at + kWaitLimit)) --room;
  }
}

void HostSelection::follow_list() {
  const auto is_lost = [this](const auto& member) {
    return !hosts_.at(member.name).is_connected();
  };
  if (std::ranges::any_of(lineup_, is_lost)) return;
  const Lineup next = lineup_of([this](const Host& host) {
    return host.ranks > 0 || (host.is_connected() && host.barred_for.empty() && is_steady(host) &&
                              due(std::max({host.cool_until, host.suspect_until, grow_after_})));
  });
  if (same(next, lineup_)) {
    warned_of_withdrawal_ = false;
    return;
  }
  if (awaits_newcomer(kWaitLimit)) return;
  if (!demand().is_met_by(next)) {
    if (std::exchange(warned_of_withdrawal_, true)) return;
    return actions_.push_back(
        Announce{sformat("warning: too few hosts are listed: {}\n  It goes on with {}.",
                         describe_shortage(next), describe(lineup_))});
  }
  if (check(next) && try_links(next)) resize(next);
}

bool HostSelection::try_links(const Lineup& next) {
  if (on_trial_) return false;
  if (new_hosts(next).empty() || same(next, linked_)) return true;
  on_trial_ = next;
  actions_.emplace_back(TryLinks{next});
  return false;
}

void HostSelection::resize(const Lineup& next) {
  change_ = {.newcomers = new_hosts(next), .is_pending = true};
  if (!demand().is_met_by(lineup_of([](const Host& host) { return host.ranks > 0; }))) {
    for (const auto& [name, ranks] : lineup_) {
      if (!has_host(next, name)) change_.reserve.insert(name);
    }
  }
  for (auto& [name, host] : hosts_) {
    if ((host.ranks > 0) != has_host(next, name)) ++host.resizes;
  }
  phase_ = Phase::kResizing;
  actions_.emplace_back(
      Resize{sformat("changing from {} to {}", describe(lineup_), describe(next))});
}

void HostSelection::drop_withdrawn() {
  for (auto entry = hosts_.begin(); entry != hosts_.end();) {
    const auto& [name, host] = *entry;
    const bool is_needed = host.ranks > 0 || change_.reserve.contains(name) ||
                           change_.newcomers.contains(name) ||
                           (on_trial_ && has_host(*on_trial_, name));
    const bool is_withdrawn = !host.listed && !is_needed;
    if (is_withdrawn && (!options_.follows_list || is_steady(host))) disconnect(name);
    const bool is_forgotten = is_withdrawn && host.state == State::kAbsent &&
                              now_ - host.listing_changed_at > kForgiveness;
    entry = is_forgotten ? hosts_.erase(entry) : std::next(entry);
  }
}

void HostSelection::set_lineup(Lineup lineup) {
  for (const auto& [name, ranks] : lineup_) hosts_.at(name).ranks = 0;
  lineup_ = std::move(lineup);
  for (const auto& [name, ranks] : lineup_) hosts_.at(name).ranks = ranks;
}

void HostSelection::connect(const std::string& name) {
  Host& host = hosts_.at(name);
  host.state = State::kConnecting;
  host.dialed_at = now_;
  actions_.emplace_back(Connect{name});
}

void HostSelection::disconnect(const std::string& name) {
  if (std::exchange(hosts_.at(name).state, State::kAbsent) == State::kAbsent) return;
  actions_.emplace_back(Disconnect{name});
}

void HostSelection::connect_to_all(bool urgent) {
  Duration spacing{};
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    spacing = (spacing + kRetrySpacing) % kUrgentRetry;
    if (host.state != State::kAbsent) continue;
    if (!host.problem.empty()) {
      const bool may_retry = host.fault == Fault::kRejected
                                 ? urgent && options_.follows_list && due(host.cool_until)
                             : urgent ? due(host.failed_at + kUrgentRetry + spacing)
                                      : has_run_ && due(host.cool_until);
      if (!may_retry) continue;
    }
    connect(name);
  }
}

bool HostSelection::check(const Lineup& lineup) {
  bool all_passed = true;
  for (const auto& [name, ranks] : lineup) {
    Host& host = hosts_.at(name);
    all_passed &= host.state == State::kPassed;
    if (host.state != State::kConnected) continue;
    host.state = State::kChecking;
    actions_.emplace_back(Check{name});
  }
  return all_passed;
}

bool HostSelection::awaits_newcomer(Duration wait_limit) {
  return std::ranges::any_of(listed_, [&](const std::string& name) {
    const Host& host = hosts_.at(name);
    return host.is_expected() && !due(host.dialed_at + wait_limit);
  });
}

bool HostSelection::can_lose_a_host() const {
  const auto range = demand().hosts;
  return listed_.size() > lineup_.size() || (range && std::ssize(lineup_) > range->least);
}

Demand HostSelection::demand() const {
  if (options_.demand.ranks || options_.demand.hosts) return options_.demand;
  const int all = std::max(static_cast<int>(listed_.size()), 1);
  return {.hosts = HostCount{all, all}};
}

bool HostSelection::is_trusted(const Host& host) const {
  return now_ >= host.suspect_until && host.barred_for.empty() && !host.was_blocked;
}

std::set<std::string> HostSelection::new_hosts(const Lineup& lineup) const {
  std::set<std::string> names;
  for (const auto& [name, ranks] : lineup) {
    if (hosts_.at(name).ranks == 0) names.insert(name);
  }
  return names;
}

bool HostSelection::is_steady(const Host& host) {
  const Duration time = kSteadyAfter * (1 << std::clamp(host.resizes - 1, 0, 10));
  return due(host.listing_changed_at + std::min(time, kLongestSteadyAfter));
}

bool HostSelection::is_offered(const Host& host) {
  return host.listed || (options_.follows_list && host.ranks > 0 && !is_steady(host));
}

std::string HostSelection::exclusion_reason(const std::string& name) const {
  const Host& host = hosts_.at(name);
  if (!host.problem.empty()) return host.problem;
  if (!host.barred_for.empty()) return host.barred_for;
  if (!host.listed) return "it is no longer listed";
  if (cut_off_.contains(name) || host.was_blocked)
    return "it and another host cannot reach each other";
  if (now_ < host.suspect_until) return host.suspicion;
  return host.doubtful ? "it has failed lately" : "the job does not need it";
}

std::string HostSelection::describe_unused() const {
  const bool has_ended_running = phase_ == Phase::kRunning || phase_ == Phase::kResizing;
  if (!has_ended_running || demand().is_filled_by(lineup_)) return "";
  HostFacts facts;
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    if (host.ranks > 0 || (!host.doubtful && is_trusted(host))) continue;
    facts.add(name, first_line(exclusion_reason(name)));
  }
  std::string text;
  for (const auto& [why, names] : facts.groups()) text += sformat("\n  Without {}: {}", names, why);
  if (text.empty()) return "";
  return sformat("the job ended on fewer hosts than it could have had, with {}{}",
                 describe(lineup_), text);
}

std::string HostSelection::describe_shortage(const Lineup& best) const {
  const Demand wanted = demand();
  if (wanted.hosts && std::ssize(best) < wanted.hosts->least) {
    return sformat("the job needs {} and has {}", count_of(wanted.hosts->least, "host"),
                   best.size());
  }
  return sformat("the job needs {} and has {}", count_of(wanted.ranks.value_or(1), "slot"),
                 rank_count(best));
}

std::string HostSelection::describe_problems() const {
  HostFacts facts;
  for (const auto& [name, host] : hosts_) {
    const bool is_missed =
        host.listed ? !host.problem.empty() || cut_off_.contains(name) : host.ranks > 0;
    if (is_missed) facts.add(name, exclusion_reason(name));
  }
  std::string text;
  for (const auto& [problem, names] : facts.groups()) text += sformat("\n  {}: {}", names, problem);
  return text;
}

bool HostSelection::due(TimePoint time) {
  if (time <= now_) return true;
  deadline_ = std::min(deadline_.value_or(time), time);
  return false;
}

}  // namespace hvdrun::launcher
