#include "runtime/engine/coordinator.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/format.h"
#include "runtime/agreement/voting_rules.h"

namespace hvdrun::runtime {
namespace {

// A rank has checked all this before it sends. Here it keeps a damaged message from being used as
// an index or a size.

void require(bool condition) {
  if (!condition) throw wire::Malformed();
}

void check(const Members& members, int job_size) {
  if (members.empty()) return;  // An elastic job may have shrunk past all ranks of a set.
  require(members.front() >= 0 && members.back() < job_size &&
          std::ranges::adjacent_find(members, std::greater_equal()) == members.end());
}

void check(const Submit& submit, int job_size) {
  const Signature& signature = submit.signature;
  require(submit.id != 0 && is_known(signature.kind));
  require(is_known(signature.reduction) && is_known(signature.device));
  const OperationTraits& traits = traits_of(signature.kind);
  // With a NaN, a signature would differ from itself when the ranks' are compared.
  require(!std::isnan(signature.prescale) && !std::isnan(signature.postscale));
  if (traits.has_tensors()) require(!signature.tensors.empty());
  if (traits.is_pairwise()) require(signature.peer >= 0 && signature.peer < job_size);
  if (traits.job_wide) require(submit.process_set == 0);
  if (traits.takes_ranks) check(signature.ranks, job_size);
  for (const TensorInfo& tensor : signature.tensors) {
    require(is_known(tensor.dtype));
    auto bytes = static_cast<int64_t>(size_of(tensor.dtype));
    for (const int64_t dimension : tensor.shape) {
      require(dimension >= 0 && !__builtin_mul_overflow(bytes, dimension, &bytes));
    }
    if (submit.payload) require(std::ssize(*submit.payload) == bytes);
  }
}

}  // namespace

Coordinator::Round::Round(Coordinator& owner, const std::vector<Members>& process_sets)
    : matcher(owner.roster_, process_sets, owner.settings_.fusion_bytes, owner.output_,
              owner.tree_.get()),
      watch(owner.roster_, matcher, owner.settings_, owner.output_),
      departures(owner.roster_, owner.output_,
                 {.limit = owner.settings_.drain_limit(),
                  .strict = owner.settings_.elastic,
                  .release = [this, &owner](int rank) {
                    watch.on_released(rank);
                    owner.output_.send(rank, Released{});
                  }}) {}

template <typename Predicate>
Members Coordinator::ranks_where(Predicate predicate) const {
  Members ranks;
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if (predicate(rank)) ranks.push_back(rank);
  }
  return ranks;
}

void Coordinator::receive(int rank, ToCoordinator message, TimePoint now) {
  if (!aborted_) std::visit([&](auto& content) { on(rank, content, now); }, message);
}

void Coordinator::on(int rank, Hello& hello, TimePoint now) {
  require(!is_in_round(rank) && !ranks_[rank].hello);
  for (const Members& members : hello.process_sets) check(members, roster_.size());
  ranks_[rank].hello = std::move(hello);
  ranks_[rank].waits_since = now;
  ++hellos_;
  advance();
}

void Coordinator::on(int rank, Submit& submit, TimePoint now) {
  check(submit, roster_.size());
  if (tree_ && tree_effect(submit) != TreeEffect::kNone) note_direct_message(rank);
  this->submit(rank, std::move(submit), now, now);
}

void Coordinator::submit(int rank, Submit submit, TimePoint submitted_at, TimePoint now) {
  if (!round_ || round_->departures.has_left(rank)) return;
  last_submission_ = now;
  round_->watch.on_submit();
  round_->matcher.submit(rank, std::move(submit), submitted_at);
}

void Coordinator::on(int rank, const Vote& vote, TimePoint now) {
  require(tree_ && rank == 0 && vote.covers(roster_.size()));
  if (output_.watches_submissions()) stop_voting();
  if (!round_ || !tree_->accept(vote)) return;
  std::vector<SubmitRun> runs;
  runs.reserve(vote.runs.size());
  for (const Vote::Run& run : vote.runs) {
    runs.push_back({wire::decode<Submit>(run.submit), run.ranks});
    const Submit& submit = runs.back().submit;
    check(submit, roster_.size());
    require(tree_effect(submit) == TreeEffect::kVote && submit.name == vote.name);
  }
  last_submission_ = now;
  round_->watch.on_submit();
  round_->matcher.submit_vote(std::move(runs));
}

void Coordinator::on(int rank, Withdrawal& withdrawal, TimePoint now) {
  require(tree_ != nullptr);
  stop_voting();
  tree_->remove_answered(withdrawal);
  for (Withdrawal::Entry& vote : withdrawal.votes) {
    check(vote.submit, roster_.size());
    // The previous entry may have completed all pending operations, which restarts voting.
    stop_voting();
    submit(rank, std::move(vote.submit), now - std::chrono::milliseconds(vote.waited_ms), now);
  }
}

void Coordinator::note_direct_message(int rank) {
  tree_->count_direct_message(rank);
  stop_voting();
}

void Coordinator::stop_voting() {
  if (!round_ || !tree_->is_voting()) return;
  round_->matcher.flush_everyone();
  tree_->stop_voting();
}

void Coordinator::on(int /*rank*/, const BatchDone& done, TimePoint /*now*/) {
  if (round_) round_->matcher.on_batch_done(done);
}

void Coordinator::on(int /*rank*/, const Flush& flush, TimePoint /*now*/) {
  if (round_) round_->matcher.flush_gpu(flush.process_set);
}

void Coordinator::on(int rank, const Leave& leave, TimePoint now) {
  if (tree_) note_direct_message(rank);
  if (!round_ || round_->departures.has_left(rank)) return;
  const Failure departure = departure_of(rank, leave.how == Leaving::kAtExit);
  const Members leavers =
      leave.how == Leaving::kToReset
          ? ranks_where([&](int other) { return !round_->departures.has_left(other); })
          : Members{rank};
  for (const int leaver : leavers) round_->matcher.depart(leaver, departure);
  for (const int leaver : leavers) output_.send(leaver, Stop{departure});
  round_->departures.leave(leavers, now);
}

void Coordinator::on(int rank, const Drained& drained, TimePoint now) {
  if (!round_) return;
  round_->departures.on_drained(rank, drained.number, now);
  advance();
}

void Coordinator::on(int rank, const Exit& exit, TimePoint now) {
  if (exit.kind == Exit::Kind::kFailed || is_in_round(rank)) return abort(departure_of(rank, true));
  ranks_[rank].exit = exit.kind;
  ranks_[rank].waits_since = now;
  mark_gone(rank, departure_of(rank, true));
}

void Coordinator::on(int rank, const Abort& abort, TimePoint /*now*/) {
  Failure cause = abort.cause;
  check(cause.culprits, roster_.size());
  cause.witness = rank;
  cause.text = sformat("{} failed: {}", roster_.describe({rank}), cause.text);
  this->abort(cause);
}

void Coordinator::on(int rank, RelayedMessage& mail, TimePoint /*now*/) {
  require(mail.peer >= 0 && mail.peer < roster_.size());
  output_.send(mail.peer, RelayedMessage{rank, std::move(mail.bytes)});
}

void Coordinator::on(int rank, const Overdue& /*overdue*/, TimePoint now) {
  if (!round_) return;
  round_->watch.on_overdue();
  round_->departures.on_sign_of_life(rank, now);
}

void Coordinator::on(int rank, Report& report, TimePoint now) {
  check(report.transfer.awaited, roster_.size());
  check(report.transfer.unanswered, roster_.size());
  for (const auto* note : {&report.blocked_in, &report.oldest_pending, &report.last_completed}) {
    if (*note) require(is_known((*note)->kind) && is_known((*note)->first.dtype));
  }
  if (round_) round_->watch.on_report(rank, std::move(report), now);
}

void Coordinator::lose(int rank, const Failure& cause) {
  if (aborted_) return;
  if (is_in_round(rank) || cause.kind != Failure::Kind::kExiting) return abort(cause);
  ranks_[rank].exit.reset();
  mark_gone(rank, cause);
}

Failure Coordinator::departure_of(int rank, bool exits) const {
  return {.kind = exits ? Failure::Kind::kExiting : Failure::Kind::kShutDown,
          .culprits = {rank},
          .text = sformat("lost {}: it has shut down or is exiting", roster_.describe({rank}))};
}

void Coordinator::mark_gone(int rank, const Failure& cause) {
  if (!std::exchange(ranks_[rank].is_gone, true)) ++gone_;
  if (!first_gone_) first_gone_ = cause;
  advance();
}

void Coordinator::advance() {
  if (round_ && round_->departures.present() > 0) return;
  round_.reset();
  if (first_gone_) return hellos_ > 0 ? abort(*first_gone_) : release_exits();
  if (hellos_ == roster_.size()) begin_round();
}

void Coordinator::begin_round() {
  const std::vector<Members> process_sets = ranks_[0].hello.value_or(Hello()).process_sets;
  const Members differing = ranks_where([&](int rank) {
    return std::exchange(ranks_[rank].hello, std::nullopt).value_or(Hello()).process_sets !=
           process_sets;
  });
  hellos_ = 0;
  if (!differing.empty()) {
    tell_all(Start{sformat("{} passed other process sets to init than rank 0 did",
                           roster_.describe(differing))});
    return;
  }
  round_.emplace(*this, process_sets);
  if (tree_) tree_->start_voting();
  tell_all(Start{});
}

void Coordinator::release_exits() {
  for (int rank = 0; rank < roster_.size(); ++rank) {
    std::optional<Exit::Kind>& exit = ranks_[rank].exit;
    if (!exit || (exit == Exit::Kind::kAfterAllExit && gone_ < roster_.size())) continue;
    exit.reset();
    output_.send(rank, Released{});
  }
}

void Coordinator::tick(TimePoint now) {
  if (round_) {
    if (const std::optional<Failure> cause = round_->departures.tick(now)) return abort(*cause);
    advance();
  }
  if (aborted_) return;
  if (hellos_ > 0) {
    // Ranks that give up on an elastic round name their own cause first.
    const std::optional<Duration> elastic_limit = settings_.round_change_limit();
    const auto is_in_init = [&](int rank) { return ranks_[rank].hello.has_value(); };
    watch({.place = "in init",
           .waiting = ranks_where(is_in_init),
           .awaited = ranks_where([&](int rank) { return !is_in_init(rank); }),
           .limit = elastic_limit ? *elastic_limit + kWaitForCause : settings_.stall_shutdown},
          now);
  }
  if (gone_ > 0 && !aborted_) {
    const auto is_awaited = [&](int rank) {
      return round_ ? is_in_round(rank) : !ranks_[rank].is_gone;
    };
    watch({.place = "at exit",
           .waiting = ranks_where([&](int rank) { return ranks_[rank].exit.has_value(); }),
           .awaited = ranks_where(is_awaited),
           .limit = settings_.stall_shutdown},
          now);
  }
  if (!round_) return;
  if (const std::optional<Failure> cause = round_->watch.tick(now)) abort(*cause);
}

/// Ranks that still submit operations do not count as stalled, however long they take.
void Coordinator::watch(const RankWait& rank_wait, TimePoint now) {
  if (rank_wait.waiting.empty()) return;
  const Awaited awaited{roster_.describe(rank_wait.awaited)};
  TimePoint since = TimePoint::max();
  for (const int rank : rank_wait.waiting) {
    output_.send(rank, awaited);
    since = std::min(since, ranks_[rank].waits_since);
  }
  // The limit does not apply while the remaining ranks have work in common, just as it would not if
  // no rank had finished.
  const bool work_together = round_ && round_->departures.present() > 1 &&
                             (last_submission_ > since || round_->matcher.has_whole_set());
  since = std::max(since, last_submission_);
  if (!settings_.stall_check || now - since < kHeartbeat) return;
  if (round_) {
    // If a rank has an operation pending, the hang watch reports the wait.
    round_->watch.on_overdue();
    if (round_->watch.any_rank_waits()) return;
  }
  const auto text = [&] {
    return sformat("{} {} waited {} for {:.0f} s, for {}{}", roster_.describe(rank_wait.waiting),
                   rank_wait.waiting.size() == 1 ? "has" : "have", rank_wait.place,
                   to_seconds(now - since), awaited.ranks,
                   round_ ? round_->watch.stack_of(rank_wait.awaited) : "");
  };
  if (rank_wait.limit && !work_together && now - since >= *rank_wait.limit) {
    return abort({.kind = Failure::Kind::kStalled, .culprits = rank_wait.awaited, .text = text()});
  }
  const std::optional<Duration> period = settings_.stall_warning;
  if (period && now - std::max(since, holdup_warned_at_) >= *period) {
    holdup_warned_at_ = now;
    output_.warn(text());
  }
}

void Coordinator::abort(const Failure& cause) {
  if (std::exchange(aborted_, true)) return;
  round_.reset();
  tell_all(Abort{cause});
}

void Coordinator::tell_all(const ToRank& message) {
  for (int rank = 0; rank < roster_.size(); ++rank) output_.send(rank, message);
}

}  // namespace hvdrun::runtime
