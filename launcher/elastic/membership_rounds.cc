// When the Membership ends a round, and who is in the next.

#include <algorithm>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/elastic/membership.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

// How long those that are ready wait for others that are on their way, to save a reset.
constexpr Duration kGathering = 10s;
constexpr Duration kReminder = 60s;
// Rounds in a row that end in an error, with no commit and nobody lost.
constexpr int kRoundsBeforeEviction = 2;
constexpr int kRoundsBeforeGivingUp = 5;

}  // namespace

Actions Membership::advance(TimePoint now) {
  now_ = now;
  for (size_t before = SIZE_MAX; before != actions_.size() && phase_ != Phase::kEnded;) {
    before = actions_.size();
    deadline_.reset();
    tend_workers();
    tend_hosts();
    start_ahead();
    if (phase_ == Phase::kStarting) {
      try_to_start();
    } else if (phase_ == Phase::kRunning) {
      watch_round();
    } else {
      regroup();
    }
  }
  if (phase_ == Phase::kEnded) deadline_.reset();
  return std::exchange(actions_, {});
}

bool Membership::due(TimePoint time) {
  if (now_ < time) deadline_ = std::min(time, deadline_.value_or(time));
  return now_ >= time;
}

void Membership::try_to_start() {
  std::vector<Seat> seats = vacancies();
  const int count = static_cast<int>(seats.size());
  const auto is_ready = [](const auto& entry) { return entry.second.state == Host::State::kReady; };
  if (count < options_.start_size) {
    if (options_.script.empty() && !hosts_.empty() && std::ranges::all_of(hosts_, is_ready)) {
      return end_job(kBadInputStatus,
                     sformat("cannot place {}: the hosts have {}\n  Add hosts or slots, with -H.",
                             count_of(options_.start_size, "rank"), count_of(count, "slot")));
    }
    return await_slots(count, options_.start_size);
  }
  const bool more_to_come = std::ranges::any_of(
      hosts_, [](const auto& entry) { return entry.second.state == Host::State::kConnecting; });
  if (more_to_come && !due(short_since_.value_or(now_) + kGathering)) return;
  begin_round(std::move(seats));
}

void Membership::watch_round() {
  if (round_.change_asked || !has_state_) return;
  if (round_.hands_over && !a_wanted_member_holds_state()) return;
  bool change = runtime_ == Runtime::kHorovod && !vacancies().empty();
  const bool some_starting = std::ranges::any_of(
      workers_, [](const auto& entry) { return entry.second.state == Worker::State::kStarting; });
  const bool has_room = std::ssize(members_) < options_.max_size;
  for (const auto& [id, worker] : workers_) {
    change |= worker.member ? !wanted(worker)
                            : has_room && worker.state == Worker::State::kWaiting &&
                                  (!some_starting || due(worker.since + kGathering));
  }
  if (!change) return;
  round_.change_asked = true;
  actions_.emplace_back(AskForChange{});
}

void Membership::regroup() {
  if (!await_members()) return;
  if (closing_) return end_after_failure("some ranks exited while others were still training");
  if (!judge_round()) return;
  if (runtime_ == Runtime::kHorovod) close_gaps();

  const auto holder =
      std::ranges::find_if(members_, [&](int id) { return workers_.at(id).seat.holds_state; });
  if (has_state_ && holder == members_.end()) {
    return end_after_failure("no rank that holds the state is left");
  }
  const int giver = has_state_ && !a_wanted_member_holds_state() ? *holder : -1;
  for (const int id : std::vector(members_)) {
    Worker& worker = workers_.at(id);
    if (id == giver || wanted(worker)) continue;
    note(why_unwanted(worker));
    let_go(worker);
  }
  if (options_.reset_limit && round_.number > *options_.reset_limit) {
    return end_after_failure(
        sformat("the job needs another reset, but --reset-limit is {}", *options_.reset_limit));
  }

  std::vector<Seat> seats = seats_of_wanted(true);
  if (runtime_ == Runtime::kHorovod) std::ranges::move(vacancies(), std::back_inserter(seats));
  const int count = static_cast<int>(seats.size());
  if (count < options_.min_size) return await_slots(count, options_.min_size);
  if (giver >= 0) {
    if (count == options_.max_size && count > 1) seats.pop_back();
    seats.insert(seats.begin(), workers_.at(giver).seat);
  }
  begin_round(std::move(seats));
  round_.hands_over = giver >= 0;
}

/// Whether all members are waiting for the next round. Those that take too long are killed.
bool Membership::await_members() {
  std::vector<int> missing = members_;
  std::erase_if(missing, [&](int id) { return workers_.at(id).state == Worker::State::kWaiting; });
  if (missing.empty()) return true;
  const bool training = has_state_ && !completed_ && !closing_;
  if (!training && missing.size() == members_.size()) return false;
  round_.awaiting_members = round_.awaiting_members.value_or(now_);
  if (!due(*round_.awaiting_members + options_.timeout)) return false;
  for (const int id : missing) {
    Worker& worker = workers_.at(id);
    cool_down(hosts_.at(worker.seat.host));
    kill(worker);
    lose(worker, {.status = 1},
         sformat("{} did not come back within {:g} s", name_of(worker),
                 to_seconds(options_.timeout)));
  }
  return false;
}

/// Keeps an error that a reset does not cure from going on for ever. False if the job has ended.
bool Membership::judge_round() {
  if (std::exchange(round_.judged, true)) return true;
  if (round_.committed) fruitless_rounds_ = 0;
  if (round_.lost_member || round_.error.empty()) return true;
  note(round_.error);
  if (!round_.committed) ++fruitless_rounds_;
  for (const int id : std::vector(members_)) {
    Worker& worker = workers_.at(id);
    if (fruitless_rounds_ < kRoundsBeforeEviction || worker.unreachable.empty()) continue;
    cool_down(hosts_.at(worker.seat.host));
    note(name_of(worker) + " left: it cannot reach the others");
    let_go(worker);
  }
  if (fruitless_rounds_ < kRoundsBeforeGivingUp) return true;
  changes_.clear();
  end_job(1, sformat("{} resets in a row did not help: {}", fruitless_rounds_, round_.error));
  return false;
}

void Membership::close_gaps() {
  std::map<std::string, int> next;
  for (const int id : std::vector(members_)) {
    Worker& worker = workers_.at(id);
    if (worker.seat.local_rank == next[worker.seat.host]) {
      ++next[worker.seat.host];
    } else {
      note(name_of(worker) + " left: Horovod allows no gap in the local ranks");
      let_go(worker);
    }
  }
}

void Membership::await_slots(int have, int need) {
  if (!short_since_) next_reminder_ = now_;
  short_since_ = short_since_.value_or(now_);
  std::string state = sformat("{} of {} ready", have, count_of(need, "slot"));
  std::vector<std::string> pending;
  for (const auto& [name, host] : hosts_) {
    if (host.state == Host::State::kConnecting) pending.push_back(name);
  }
  if (!pending.empty()) state += "; connecting to " + short_list(pending);

  if (due(*short_since_ + options_.timeout)) {
    const auto& cause = round_.first_failure;
    return end_job(launcher::kHostFailureStatus,
                   sformat("gave up waiting for hosts after {:g} s, with {}\n  {}",
                           to_seconds(options_.timeout), state,
                           cause ? "Before that, " + cause->report
                                 : "Add hosts, or raise --elastic-timeout."));
  }
  if (!due(next_reminder_)) return;
  next_reminder_ = now_ + kReminder;
  tell_changes("waiting, with " + state);
}

void Membership::begin_round(std::vector<Seat> seats) {
  round_ = {.number = round_.number + 1};
  phase_ = Phase::kRunning;
  short_since_.reset();
  actions_.emplace_back(BeginRound{round_.number});
  const std::vector<int> before = std::exchange(members_, {});
  std::vector<std::string> joined;
  for (Seat& seat : assign_ranks(std::move(seats))) {
    if (seat.worker < 0) {
      start(seat);
    } else {
      actions_.emplace_back(Assign{seat.worker, seat.place});
    }
    Worker& worker = workers_.at(seat.worker);
    if (!worker.member && (joined.empty() || joined.back() != seat.host)) {
      joined.push_back(seat.host);
    }
    worker = {.seat = seat, .state = Worker::State::kRunning, .since = now_, .member = true};
    members_.push_back(seat.worker);
  }
  if (round_.number == 1) return;
  for (const int id : before) {
    Worker& worker = workers_.at(id);
    if (worker.state != Worker::State::kWaiting) continue;
    note(name_of(worker) + " left: --max-np leaves no room for it");
    let_go(worker);
  }
  if (!joined.empty()) note(short_list(joined) + " joined");
  // Only our own workers say when they are training again.
  if (runtime_ != Runtime::kOwn || !has_state_) tell_new_size();
}

void Membership::end_round(const std::string& reason) {
  if (phase_ != Phase::kRunning) return;
  phase_ = Phase::kRegrouping;
  paused_since_ = paused_since_.value_or(now_);
  actions_.emplace_back(EndRound{reason});
}

/// New workers import their libraries while the others train.
void Membership::start_ahead() {
  if (runtime_ != Runtime::kOwn || closing_ || (phase_ == Phase::kRunning && !has_state_)) return;
  const std::vector<Seat> empty = vacancies();
  if (empty.empty()) return;
  std::vector<Seat> seats = seats_of_wanted(false);
  seats.insert(seats.end(), empty.begin(), empty.end());
  for (Seat& seat : assign_ranks(std::move(seats))) {
    if (seat.worker < 0) start(seat);
  }
}

void Membership::start(Seat& seat) {
  seat.worker = next_worker_++;
  workers_[seat.worker] = {.seat = seat, .since = now_};
  actions_.emplace_back(Start{seat.worker, seat.host, seat.place});
}

std::vector<Seat> Membership::vacancies() {
  int room = options_.max_size;
  std::map<std::pair<std::string, int>, const Worker*> taken;
  for (const auto& [id, worker] : workers_) {
    taken[{worker.seat.host, worker.seat.local_rank}] = &worker;
    if (wanted(worker)) --room;
  }
  std::vector<Seat> seats;
  for (const std::string& name : listed_) {
    const Host& host = hosts_.at(name);
    if (host.state != Host::State::kReady || host.preempted || !due(host.usable_from)) continue;
    for (int slot = 0; slot < host.slots && std::ssize(seats) < room; ++slot) {
      const auto found = taken.find({name, slot});
      if (found == taken.end()) {
        seats.push_back({name, slot});
      } else if (found->second->gone() && runtime_ == Runtime::kHorovod) {
        break;
      }
    }
  }
  return seats;
}

/// The members first. A host that is listed again can bring more than there is room for.
std::vector<Seat> Membership::seats_of_wanted(bool waiting_only) const {
  std::vector<Seat> seats;
  const auto add = [&](const Worker& worker) {
    if (!wanted(worker) || std::ssize(seats) == options_.max_size) return;
    if (!waiting_only || worker.state == Worker::State::kWaiting) seats.push_back(worker.seat);
  };
  for (const int id : members_) add(workers_.at(id));
  for (const auto& [id, worker] : workers_) {
    if (!worker.member) add(worker);
  }
  return seats;
}

bool Membership::a_wanted_member_holds_state() const {
  return std::ranges::any_of(members_, [&](int id) {
    return workers_.at(id).seat.holds_state && wanted(workers_.at(id));
  });
}

void Membership::note(const std::string& change) {
  if (std::ranges::find(changes_, change) == changes_.end()) changes_.push_back(change);
}

void Membership::tell_changes(const std::string& result) {
  std::string text;
  for (const std::string& change : std::exchange(changes_, {})) text += change + "; ";
  actions_.emplace_back(Announce{text + result});
}

void Membership::tell_new_size() {
  if (!paused_since_) return;
  std::set<std::string> hosts;
  for (const int id : members_) hosts.insert(workers_.at(id).seat.host);
  tell_changes(sformat("now {} on {}, after a pause of {:.2f} s", count_of(members_.size(), "rank"),
                       count_of(hosts.size(), "host"), to_seconds(now_ - *paused_since_)));
  paused_since_.reset();
}

void Membership::end_job(int status, const std::string& report) {
  if (phase_ == Phase::kEnded) return;
  if (!changes_.empty()) tell_changes("the job ends");
  phase_ = Phase::kEnded;
  actions_.emplace_back(EndJob{status, report});
}

/// With the status of the round's first failure. Without one, an empty `why` means success.
void Membership::end_after_failure(const std::string& why) {
  const std::optional<EndJob> cause = round_.first_failure;
  if (!cause) return end_job(why.empty() ? 0 : 1, why);
  end_job(cause->status, why.empty() ? cause->report : why + "\n  Before that, " + cause->report);
}

}  // namespace hvdrun::elastic
