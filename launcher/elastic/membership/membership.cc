#include "launcher/elastic/membership/membership.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/job/exit_text.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;
using launcher::first_line;
using protocol::ProcessId;

// How long ready workers wait for workers that are still starting, to save a reset.
constexpr Duration kGathering = 10s;
// How long the start, and a wait for workers, may take before the user is told what it waits for.
constexpr Duration kSilentStart = 3s;
constexpr Duration kSilentWait = 15s;
// Rounds in a row that end in an error, with no commit.
constexpr int kRoundsBeforeGivingUp = 5;

}  // namespace

Membership::Membership(Options options, TimePoint now, uint32_t seed)
    : options_(std::move(options)),
      pending_actions_{now},
      hosts_(options_, pending_actions_, seed),
      short_since_(now) {}

void Membership::host_failed(const std::string& name, const std::string& why, TimePoint now) {
  pending_actions_.now = now;
  bool expected = !hosts_.exclusion_reason(name).empty();
  if (phase_ == Phase::kEnded || !hosts_.drop(name)) return;
  const Duration pause = hosts_.cool_down(name);
  for (const int id : std::vector(workers_.members())) {
    if (workers_.at(id).slot.host != name) continue;
    expected = true;
    lose(workers_.at(id), launcher::kHostFailureStatus,
         sformat("{} was lost: {}", name, first_line(why)));
  }
  workers_.forget_host(name);
  if (expected) return;
  pending_actions_.add(
      Announce{sformat("cannot use {} for the next {:.0f} s: {}", name, to_seconds(pause), why)});
}

Worker* Membership::find_member(int id) {
  Worker* const worker = phase_ != Phase::kEnded ? workers_.find(id) : nullptr;
  return worker && worker->member ? worker : nullptr;
}

void Membership::asks_for_place(int id, const WorkerTraits& traits, int last_round, TimePoint now) {
  pending_actions_.now = now;
  if (phase_ == Phase::kEnded) return;
  Worker* const worker = workers_.find(id);
  if (!worker) return pending_actions_.add(Dismiss{id});
  if (traits_ == WorkerTraits{}) traits_ = traits;
  worker->called_init = true;
  if (worker->member && phase_ == Phase::kRunning) {
    if (last_round < round_.number) return pending_actions_.add(Assign{id, worker->slot.place});
    end_round(sformat("{} has left this round", worker->name()));
  }
  worker->state = Worker::State::kWaiting;
  worker->since = now;
}

void Membership::holds_state(int id, const WorkerTraits& traits, TimePoint now) {
  pending_actions_.now = now;
  Worker* const worker = find_member(id);
  if (!worker) return;
  if (traits_ == WorkerTraits{}) traits_ = traits;
  worker->slot.holds_state = worker->resumed = has_state_ = true;
  completed_ = false;
  const auto resumed = [&](int member) { return workers_.at(member).resumed; };
  if (phase_ == Phase::kRunning && std::ranges::all_of(workers_.members(), resumed))
    tell_new_size();
}

void Membership::reported(int id, const contract::Failure& failure, TimePoint now) {
  using enum contract::Failure::Kind;
  pending_actions_.now = now;
  const Worker* const worker = find_member(id);
  if (!worker || failure.round != round_.number) return;
  round_.cause.reported(worker->slot.place.rank, failure);
  if (failure.kind == kRoundEnded) return;
  if (round_.error.empty()) {
    round_.error = sformat("{} met an error: {}", worker->name(), first_line(failure.text));
  }
  if (failure.kind != kStalled && failure.kind != kUnreachable) return;
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < std::ssize(round_.workers); };
  for (const int culprit : failure.culprits) {
    if (!is_rank(culprit) || !is_rank(failure.witness)) continue;
    suspects_.accuse(round_.workers[failure.witness], round_.workers[culprit],
                     failure.kind == kStalled);
  }
  end_round(first_line(failure.text));
}

void Membership::finished(int id) {
  Worker* const worker = find_member(id);
  if (!worker || phase_ != Phase::kRunning) return;
  worker->finished = true;
  const std::vector<int>& members = workers_.members();
  if (!std::ranges::all_of(members, [&](int each) { return workers_.at(each).finished; })) return;
  for (const int member : members) workers_.at(member).finished = false;
  completed_ = true;
  pending_actions_.add(Complete{});
}

void Membership::exited(protocol::Exit exit, TimePoint now) {
  pending_actions_.now = now;
  const int id = exit.id.index;
  if (Worker* const worker = find_member(id)) {
    const std::string news = sformat("{} {}", worker->name(), launcher::describe_exit(exit));
    exit.id = ProcessId::rank(worker->slot.place.rank);
    round_.cause.exited(exit);
    if (exit.status() == 0 && (completed_ || !traits_.announce_progress || !has_state_)) {
      if (!std::exchange(closing_, true)) first_exit_ = news;
      workers_.remove_member(*worker);
      end_round(news, /*ranks_go_on=*/true);
      if (workers_.members().empty()) end_after_failure("");
    } else {
      hosts_.cool_down(worker->slot.host);
      lose(*worker, 0, news);
    }
  } else if (const Worker* const newcomer = workers_.find(id);
             newcomer && phase_ != Phase::kEnded) {
    pending_actions_.add(Announce{sformat("{} {} before it joined; the next starts in {:.0f} s",
                                          newcomer->name(), launcher::describe_exit(exit),
                                          to_seconds(hosts_.cool_down(newcomer->slot.host)))});
  }
  workers_.forget(id);
}

void Membership::lose(Worker& worker, int status, const std::string& news) {
  if (status != 0) round_.cause.lost(ProcessId::rank(worker.slot.place.rank), {status, news});
  workers_.remove_member(worker);
  round_.lost_member = true;
  changes_.note(news);
  end_round(news);
  if (workers_.members().empty()) return end_after_failure("");
  if (completed_ || closing_) changes_.tell("training was over by then");
}

Actions Membership::advance(TimePoint now) {
  pending_actions_.now = now;
  for (size_t before = SIZE_MAX;
       before != pending_actions_.actions.size() && phase_ != Phase::kEnded;) {
    before = pending_actions_.actions.size();
    pending_actions_.deadline.reset();
    workers_.remove_unwanted(closing_ || winding_down_);
    if (winding_down_) {
      regroup_to_save();
      continue;
    }
    hosts_.reconcile(workers_.occupied_hosts(), !closing_);
    if (traits_.announce_progress && !closing_ && (phase_ != Phase::kRunning || has_state_)) {
      workers_.start_ahead(traits_);
    }
    if (phase_ == Phase::kStarting) {
      try_to_start();
    } else if (phase_ == Phase::kRunning) {
      watch_round();
    } else {
      regroup();
    }
  }
  if (phase_ == Phase::kEnded) pending_actions_.deadline.reset();
  return std::exchange(pending_actions_.actions, {});
}

void Membership::try_to_start() {
  std::vector<Slot> slots = workers_.vacancies(traits_);
  const int count = static_cast<int>(slots.size());
  if (count < options_.start_size) {
    if (!options_.script.empty() || !hosts_.all_ready())
      return await_slots(count, options_.start_size);
    return end_job(kBadInputStatus,
                   sformat("cannot place {}: the hosts have {}\n  Add hosts or slots, with -H.",
                           count_of(options_.start_size, "rank"), count_of(count, "slot")));
  }
  if (hosts_.connecting().empty() || pending_actions_.due(*short_since_ + kGathering)) {
    begin_round(std::move(slots));
  }
}

void Membership::watch_round() {
  if (traits_.announce_progress && round_.number == 1 && !has_state_) {
    std::vector<int> missing = workers_.members();
    std::erase_if(missing, [&](int id) { return workers_.at(id).called_init; });
    return await(missing, "call init()");
  }
  if (round_.change_asked || !has_state_) return;
  if (round_.hands_over && !a_wanted_member_holds_state()) return;
  bool change = traits_.start_with_round && !workers_.vacancies(traits_).empty();
  const bool some_starting = std::ranges::any_of(workers_.all(), [](const auto& entry) {
    return entry.second.state == Worker::State::kStarting;
  });
  const bool has_room = std::ssize(workers_.members()) < options_.max_size;
  for (const auto& [id, worker] : workers_.all()) {
    change |= worker.member
                  ? !workers_.wanted(worker)
                  : has_room && worker.waiting() &&
                        (!some_starting || pending_actions_.due(worker.since + kGathering));
  }
  if (!change) return;
  round_.change_asked = true;
  pending_actions_.add(AskForChange{});
}

void Membership::regroup() {
  if (!evict_suspects() || !await_members()) return;
  if (closing_) return end_after_failure(first_exit_ + " while other ranks still needed it");
  if (!count_fruitless_round()) return;
  if (traits_.dense_local_ranks) close_gaps();

  const std::vector<int> members = workers_.members();
  const auto holder =
      std::ranges::find_if(members, [&](int id) { return workers_.at(id).slot.holds_state; });
  if (has_state_ && holder == members.end()) {
    return end_after_failure("no rank that holds the state is left");
  }
  const Worker* const giver =
      has_state_ && !a_wanted_member_holds_state() ? &workers_.at(*holder) : nullptr;
  for (const int id : members) {
    Worker& worker = workers_.at(id);
    if (&worker == giver || workers_.wanted(worker)) continue;
    changes_.note(workers_.why_unwanted(worker));
    workers_.let_go(worker);
  }
  if (options_.reset_limit && round_.number > *options_.reset_limit) {
    return end_after_failure(
        sformat("the job needs another reset, but --reset-limit is {}", *options_.reset_limit));
  }

  std::vector<Slot> slots = workers_.slots_of_wanted(true);
  if (traits_.start_with_round)
    std::ranges::move(workers_.vacancies(traits_), std::back_inserter(slots));
  const int count = static_cast<int>(slots.size());
  if (count < options_.min_size) return await_slots(count, options_.min_size);
  if (giver) {
    if (count == options_.max_size && count > 1) slots.pop_back();
    slots.insert(slots.begin(), giver->slot);
  }
  begin_round(std::move(slots));
  round_.hands_over = giver != nullptr;
}

void Membership::regroup_to_save() {
  std::vector<Slot> slots;
  for (const int id : workers_.members()) {
    if (!workers_.at(id).waiting()) return;
    slots.push_back(workers_.at(id).slot);
  }
  if (slots.empty()) return;
  if (!closing_ && (!has_state_ || std::ranges::any_of(slots, &Slot::holds_state))) {
    return begin_round(std::move(slots));
  }
  for (const Slot& slot : slots) workers_.let_go(workers_.at(*slot.worker));
}

/// True once nobody is under suspicion.
bool Membership::evict_suspects() {
  const auto evictions = suspects_.decide_evictions(round_.number);
  if (!evictions) return false;
  for (const auto& [host, peers] : evictions->cut_off) {
    hosts_.cut_off(host, peers);
    const std::string news =
        sformat("{} left: it is cut off from {}", host, short_list({peers.begin(), peers.end()}));
    for (const int id : std::vector(workers_.members())) {
      Worker& worker = workers_.at(id);
      if (worker.slot.host != host) continue;
      lose(worker, launcher::kHostFailureStatus, news);
      workers_.let_go(worker);
    }
  }
  for (const int id : evictions->hung) evict(id, "stalled the job, and was killed");
  const bool evicted = !evictions->cut_off.empty() || !evictions->hung.empty();
  round_.evicted |= evicted;
  return !evicted;
}

/// Whether all members are waiting for the next round.
bool Membership::await_members() {
  std::vector<int> missing = workers_.members();
  std::erase_if(missing, [&](int id) { return workers_.at(id).waiting(); });
  const bool training = has_state_ && !completed_ && !closing_;
  if ((training || !has_state_) && !missing.empty() && waited_past_stall_limit()) {
    for (const int id : missing) evict(id, "stalled the job, and was killed");
    return false;
  }
  // Outside training, members may take as long as they like until one of them needs a new round.
  if (training || missing.size() < workers_.members().size()) await(missing, "come back");
  return missing.empty();
}

/// Call repeatedly while the other members wait for `missing`. Kills those that take too long.
void Membership::await(const std::vector<int>& missing, std::string_view deed) {
  if (missing.empty()) {
    if (std::exchange(round_.awaiting_since, std::nullopt)) changes_.wait_over();
    return;
  }
  round_.awaiting_since = round_.awaiting_since.value_or(pending_actions_.now);
  const double limit = to_seconds(options_.timeout);
  if (!pending_actions_.due(*round_.awaiting_since + options_.timeout)) {
    if (!changes_.reminder_due(*round_.awaiting_since + kSilentWait)) return;
    std::vector<std::string> names;
    names.reserve(missing.size());
    for (const int id : missing) names.push_back(workers_.at(id).name());
    return changes_.tell(
        sformat("waiting up to {:g} s for {} to {}", limit, short_list(names), deed));
  }
  round_.awaiting_since.reset();
  for (const int id : missing) evict(id, sformat("did not {} within {:g} s", deed, limit));
}

/// Kills a member that has held the others up, and bars its host.
void Membership::evict(int id, std::string_view news) {
  Worker& worker = workers_.at(id);
  hosts_.bar(worker.slot.host);
  workers_.kill(worker);
  lose(worker, 1, sformat("{} {}", worker.name(), news));
}

/// Whether a member has waited for the next round past the stall limit. Once there is a state, only
/// those that hold it count.
bool Membership::waited_past_stall_limit() {
  if (!options_.stall_limit || !traits_.announce_progress) return false;
  return std::ranges::any_of(workers_.members(), [&](int id) {
    const Worker& worker = workers_.at(id);
    return worker.waiting() && (worker.slot.holds_state || !has_state_) &&
           pending_actions_.due(worker.since + *options_.stall_limit);
  });
}

/// Ends the job if repeated resets do not cure an error. Returns false if it ended the job.
bool Membership::count_fruitless_round() {
  if (std::exchange(round_.counted, true)) return true;
  if (round_.committed) fruitless_rounds_ = 0;
  if (round_.error.empty() || (round_.lost_member && !round_.evicted)) return true;
  if (!round_.lost_member) changes_.note(round_.error);
  if (round_.committed || ++fruitless_rounds_ < kRoundsBeforeGivingUp) return true;
  changes_.clear();
  end_job(1, sformat("{} resets in a row did not help: {}", fruitless_rounds_, round_.error));
  return false;
}

void Membership::close_gaps() {
  std::map<std::string, int> next;
  for (const int id : std::vector(workers_.members())) {
    Worker& worker = workers_.at(id);
    if (worker.slot.local_rank == next[worker.slot.host]) {
      ++next[worker.slot.host];
    } else {
      changes_.note(worker.name() + " left: Horovod allows no gap in the local ranks");
      workers_.let_go(worker);
    }
  }
}

void Membership::await_slots(int have, int need) {
  short_since_ = short_since_.value_or(pending_actions_.now);

  std::string state = sformat("{} of {} ready", have, count_of(need, "slot"));
  const std::vector<std::string> pending = hosts_.connecting();
  if (!pending.empty()) state += "; connecting to " + short_list(pending);
  std::vector<std::string> slow;
  for (const auto& [id, worker] : workers_.all()) {
    if (worker.state == Worker::State::kStarting &&
        pending_actions_.now >= worker.since + kSilentWait) {
      slow.push_back(worker.name());
    }
  }
  if (!slow.empty()) state += "; no call of init() yet from " + short_list(slow);
  const size_t in_sight =
      workers_.slots_of_wanted(false).size() + workers_.vacancies(traits_).size();
  if (pending.empty() && std::cmp_less(in_sight, need) && hosts_.lift_bars()) {
    pending_actions_.due(pending_actions_.now + 1ms);
  }

  if (!pending_actions_.due(*short_since_ + options_.timeout)) {
    const TimePoint first = *short_since_ + (phase_ == Phase::kStarting ? kSilentStart : 0s);
    if (changes_.reminder_due(first)) changes_.tell("waiting, with " + state);
    return;
  }
  end_job(launcher::kHostFailureStatus,
          sformat("gave up waiting for hosts after {:g} s, with {}\n  {}",
                  to_seconds(options_.timeout), state,
                  round_.cause.any_failure() ? "Before that, " + round_.cause.outcome().report
                                             : "Add hosts, or raise --elastic-timeout."));
}

void Membership::begin_round(std::vector<Slot> slots) {
  round_ = {.number = round_.number + 1};
  phase_ = Phase::kRunning;
  short_since_.reset();
  changes_.wait_over();
  pending_actions_.add(BeginRound{round_.number});

  slots = assign_ranks(std::move(slots));
  std::vector<std::string> joined;
  for (const Slot& slot : slots) {
    round_.cause.started(ProcessId::rank(slot.place.rank), slot.host);
    const bool is_new = !slot.worker || !workers_.at(*slot.worker).member;
    if (is_new && (joined.empty() || joined.back() != slot.host)) joined.push_back(slot.host);
  }
  const std::vector<int> before = workers_.members();
  workers_.fill(std::move(slots));
  round_.workers = workers_.members();
  if (round_.number == 1) return;
  for (const int id : before) {
    Worker& worker = workers_.at(id);
    if (!worker.waiting()) continue;
    changes_.note(worker.name() + " left: --max-np leaves no room for it");
    workers_.let_go(worker);
  }
  if (!joined.empty()) changes_.note(short_list(joined) + " joined");
  if (!traits_.announce_progress || !has_state_) tell_new_size();
}

void Membership::end_round(const std::string& reason, bool ranks_go_on) {
  if (phase_ != Phase::kRunning) return;
  phase_ = Phase::kRegrouping;
  changes_.training_paused();
  pending_actions_.add(EndRound{reason, ranks_go_on});
}

bool Membership::a_wanted_member_holds_state() {
  return std::ranges::any_of(workers_.members(), [&](int id) {
    return workers_.at(id).slot.holds_state && workers_.wanted(workers_.at(id));
  });
}

void Membership::tell_new_size() {
  std::set<std::string> hosts;
  for (const int id : workers_.members()) hosts.insert(workers_.at(id).slot.host);
  changes_.training_resumed(workers_.members().size(), hosts.size());
}

void Membership::end_job(int status, const std::string& report) {
  if (phase_ == Phase::kEnded) return;
  if (!changes_.empty()) changes_.tell("the job ends");
  phase_ = Phase::kEnded;
  pending_actions_.add(EndJob{status, report});
}

/// Ends the job with the status of the round's first failure. If nothing failed, an empty `why`
/// means success.
void Membership::end_after_failure(const std::string& why) {
  if (!round_.cause.any_failure()) return end_job(why.empty() ? 0 : 1, why);
  const launcher::Outcome cause = round_.cause.outcome();
  end_job(cause.status, why.empty() ? cause.report : why + "\n  Before that, " + cause.report);
}

}  // namespace hvdrun::elastic
