// The Membership's events, and its care of single hosts and workers. See also membership_rounds.cc.

#include "launcher/elastic/membership.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/format.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstReminder = 3s;
// A host that has done well for this long starts again from the shortest cool-down.
constexpr Duration kForgiveness = 10min;
// A cloud's notice comes up to this long before the machine goes, which must not rejoin meanwhile.
constexpr Duration kPreemptionNotice = 2min;
// For a dismissed worker's exit handlers.
constexpr Duration kTimeToLeave = 30s;

}  // namespace

Membership::Membership(Options options, TimePoint now, uint32_t seed)
    : options_(std::move(options)),
      random_(seed),
      now_(now),
      short_since_(now),
      next_reminder_(now + kFirstReminder) {}

void Membership::hosts_listed(std::vector<std::string> names) {
  listed_ = std::move(names);
  for (auto& [name, host] : hosts_) host.listed = false;
  for (const std::string& name : listed_) hosts_[name].listed = true;
}

void Membership::host_ready(const std::string& name, int slots) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || found->second.state == Host::State::kAbsent) return;
  found->second.state = Host::State::kReady;
  found->second.slots = slots;
}

void Membership::host_preempted(const std::string& name) {
  const auto found = hosts_.find(name);
  if (found != hosts_.end() && found->second.state != Host::State::kAbsent) {
    found->second.preempted = true;
  }
}

void Membership::host_failed(const std::string& name, const std::string& why, TimePoint now) {
  now_ = now;
  const auto found = hosts_.find(name);
  if (phase_ == Phase::kEnded || found == hosts_.end()) return;
  Host& host = found->second;
  if (std::exchange(host.state, Host::State::kAbsent) == Host::State::kAbsent) return;
  actions_.emplace_back(Release{name});
  bool expected = std::exchange(host.preempted, false) || !host.listed;
  const Duration pause = cool_down(host);
  for (auto& [id, worker] : workers_) {
    if (worker.seat.host != name || !worker.member) continue;
    expected = true;
    lose(worker, {.status = launcher::kHostFailureStatus, .from_outside = true},
         sformat("{} was lost: {}", name, why.substr(0, why.find('\n'))));
  }
  std::erase_if(workers_, [&](const auto& entry) { return entry.second.seat.host == name; });
  if (expected || phase_ == Phase::kEnded) return;
  actions_.emplace_back(
      Announce{sformat("cannot use {} for the next {:.0f} s: {}", name, to_seconds(pause), why)});
}

Membership::Worker* Membership::find(int worker) {
  const auto found = workers_.find(worker);
  const bool known = phase_ != Phase::kEnded && found != workers_.end() && !found->second.gone();
  return known ? &found->second : nullptr;
}

std::optional<int> Membership::worker_in(const std::string& host, int local_rank) const {
  for (const auto& [id, worker] : workers_) {
    if (worker.seat.host == host && worker.seat.local_rank == local_rank) return id;
  }
  return std::nullopt;
}

void Membership::asks_for_place(int id, Runtime runtime, int last_round, TimePoint now) {
  now_ = now;
  Worker* const worker = find(id);
  if (worker == nullptr) {
    if (phase_ != Phase::kEnded) actions_.emplace_back(Dismiss{id});
    return;
  }
  if (runtime_ == Runtime::kUnknown) runtime_ = runtime;
  if (worker->member && phase_ == Phase::kRunning) {
    if (last_round < round_.number) {
      actions_.emplace_back(Assign{id, worker->seat.place});
      return;
    }
    end_round(sformat("{} has left this round", name_of(*worker)));
  }
  worker->state = Worker::State::kWaiting;
  worker->since = now;
}

void Membership::holds_state(int id, Runtime runtime, TimePoint now) {
  now_ = now;
  Worker* const worker = find(id);
  if (worker == nullptr || !worker->member) return;
  if (runtime_ == Runtime::kUnknown) runtime_ = runtime;
  worker->seat.holds_state = worker->resumed = has_state_ = true;
  completed_ = false;
  const auto resumed = [&](int member) { return workers_.at(member).resumed; };
  if (phase_ == Phase::kRunning && std::ranges::all_of(members_, resumed)) tell_new_size();
}

void Membership::met_error(int id, const std::string& text, bool unreachable) {
  Worker* const worker = find(id);
  if (worker == nullptr || !worker->member) return;
  const std::string line = text.substr(0, text.find('\n'));
  if (round_.error.empty()) round_.error = sformat("{} met an error: {}", name_of(*worker), line);
  if (unreachable) worker->unreachable = line;
}

void Membership::finished(int id) {
  Worker* const worker = find(id);
  if (worker == nullptr || !worker->member || phase_ != Phase::kRunning) return;
  worker->finished = true;
  if (!std::ranges::all_of(members_, [&](int each) { return workers_.at(each).finished; })) return;
  for (const int member : members_) workers_.at(member).finished = false;
  completed_ = true;
  actions_.emplace_back(Complete{});
}

void Membership::exited(int id, const Ending& ending, TimePoint now) {
  now_ = now;
  if (Worker* const worker = find(id)) {
    const std::string news = sformat("{} {}", name_of(*worker), ending.how);
    const bool announces = runtime_ == Runtime::kOwn && has_state_;
    if (!worker->member) {
      const Duration pause = cool_down(hosts_.at(worker->seat.host));
      actions_.emplace_back(Announce{
          sformat("{} before it joined; the next starts in {:.0f} s", news, to_seconds(pause))});
    } else if (ending.status == 0 && (completed_ || !announces)) {
      closing_ = true;
      std::erase(members_, id);
      end_round(news);
      if (members_.empty()) end_after_failure("");
    } else {
      cool_down(hosts_.at(worker->seat.host));
      lose(*worker, ending, news);
    }
  }
  workers_.erase(id);
}

void Membership::lose(Worker& worker, const Ending& ending, const std::string& news) {
  worker.member = false;
  std::erase(members_, worker.seat.worker);
  round_.lost_member = true;
  // What a script does after training, such as saving the model, it does on rank 0.
  const bool harmless = completed_ && ending.from_outside && worker.seat.place.rank != 0;
  if (ending.status != 0 && !harmless && !round_.first_failure) {
    round_.first_failure = {ending.status, news + ending.details};
  }
  note(news);
  end_round(news);
  if (members_.empty()) return end_after_failure("");
  if (completed_ || closing_) tell_changes("training was over by then");
}

void Membership::let_go(Worker& worker) {
  if (worker.state != Worker::State::kWaiting) return kill(worker);
  worker.member = false;
  std::erase(members_, worker.seat.worker);
  worker.state = Worker::State::kLeaving;
  worker.since = now_;
  actions_.emplace_back(Dismiss{worker.seat.worker});
}

void Membership::kill(Worker& worker) {
  worker.state = Worker::State::kKilled;
  actions_.emplace_back(Kill{worker.seat.worker});
}

Duration Membership::cool_down(Host& host) {
  // The workers of a host often fail together, which is one failure.
  if (host.failures > 0 && now_ < host.usable_from) return host.usable_from - now_;
  if (now_ - host.usable_from > kForgiveness) host.failures = 0;
  const double factor = std::exp2(++host.failures) + std::uniform_real_distribution()(random_);
  const Duration pause = from_seconds(std::min(factor * to_seconds(options_.shortest_cooldown),
                                               to_seconds(options_.longest_cooldown)));
  host.usable_from = now_ + pause;
  return pause;
}

void Membership::tend_hosts() {
  std::set<std::string> occupied;
  for (const auto& [id, worker] : workers_) occupied.insert(worker.seat.host);
  for (auto& [name, host] : hosts_) {
    if (host.state == Host::State::kAbsent || occupied.contains(name)) continue;
    if (host.listed && !host.preempted) continue;
    if (std::exchange(host.preempted, false)) {
      host.usable_from = now_ + std::clamp(kPreemptionNotice, options_.shortest_cooldown,
                                           options_.longest_cooldown);
    }
    host.state = Host::State::kAbsent;
    actions_.emplace_back(Release{name});
  }
  // A host that is listed anew is a new host, whatever happened under its name.
  std::erase_if(hosts_, [](const auto& entry) {
    return !entry.second.listed && entry.second.state == Host::State::kAbsent;
  });
  for (const std::string& name : listed_) {
    Host& host = hosts_.at(name);
    if (closing_ || host.state != Host::State::kAbsent || !due(host.usable_from)) continue;
    host.state = Host::State::kConnecting;
    actions_.emplace_back(Connect{name});
  }
}

void Membership::tend_workers() {
  for (auto& [id, worker] : workers_) {
    if (worker.state == Worker::State::kLeaving && due(worker.since + kTimeToLeave)) kill(worker);
    if (worker.member || worker.gone()) continue;
    if (closing_ || !wanted(worker)) {
      let_go(worker);
    } else if (worker.state == Worker::State::kStarting && due(worker.since + options_.timeout)) {
      cool_down(hosts_.at(worker.seat.host));
      actions_.emplace_back(Announce{sformat("{} did not call init() within {:g} s",
                                             name_of(worker), to_seconds(options_.timeout))});
      kill(worker);
    }
  }
}

bool Membership::wanted(const Worker& worker) const {
  const Host& host = hosts_.at(worker.seat.host);
  return !worker.gone() && host.listed && !host.preempted && worker.seat.local_rank < host.slots;
}

std::string Membership::why_unwanted(const Worker& worker) const {
  const Host& host = hosts_.at(worker.seat.host);
  if (host.preempted) return worker.seat.host + " left: its agent got SIGTERM";
  if (!host.listed) return worker.seat.host + " left: it is no longer listed";
  return name_of(worker) + " left: its slot is no longer listed";
}

std::string Membership::name_of(const Worker& worker) {
  return worker.member ? sformat("rank {} on {}", worker.seat.place.rank, worker.seat.host)
                       : "a new worker on " + worker.seat.host;
}

}  // namespace hvdrun::elastic
