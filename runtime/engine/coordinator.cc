#include "runtime/engine/coordinator.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/format.h"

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
  if (signature.kind == HVDRUN_ADD_PROCESS_SET) check(signature.ranks, job_size);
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

void Coordinator::receive(int rank, ToCoordinator message, TimePoint now) {
  if (state_ != State::kAborted)
    std::visit([&](auto& content) { on(rank, content, now); }, message);
}

void Coordinator::on(int rank, Hello& hello, TimePoint now) {
  if (state_ != State::kGathering) throw wire::Malformed();
  for (const Members& members : hello.process_sets) check(members, roster_.size());
  hellos_[rank] = std::move(hello);
  if (const auto limit = settings_.round_change_limit(); limit && rank == 0) {
    deadline_ = now + *limit + kWaitForCause;
  }
  awaited_.erase(rank);
  if (!awaited_.empty()) return;
  await_all();
  Members differing;
  for (int other = 0; other < roster_.size(); ++other) {
    if (hellos_[other].process_sets != hellos_[0].process_sets) differing.push_back(other);
  }
  if (!differing.empty()) {
    tell_all(Start{sformat("{} passed other process sets to init than rank 0 did",
                           roster_.describe(differing))});
    return;
  }
  matcher_.emplace(roster_, hellos_[0].process_sets, settings_.fusion_bytes, output_);
  watch_.emplace(roster_, *matcher_, settings_, output_);
  state_ = State::kRunning;
  tell_all(Start{});
}

void Coordinator::on(int rank, Submit& submit, TimePoint now) {
  if (state_ != State::kRunning) return;
  check(submit, roster_.size());
  watch_->on_submit();
  matcher_->submit(rank, std::move(submit), now);
}

void Coordinator::on(int /*rank*/, const BatchDone& done, TimePoint /*now*/) {
  if (state_ == State::kRunning) matcher_->on_batch_done(done.process_set);
}

void Coordinator::on(int rank, const Step& step, TimePoint now) {
  const bool exits = step.phase == Phase::kLeaveAtExit;
  if ((exits || step.phase == Phase::kLeave) && state_ == State::kRunning) {
    matcher_->flush();
    end_round(State::kDraining);
    deadline_ = now + settings_.drain_limit();
    tell_all(Stop{
        {.kind = exits ? Failure::Kind::kExiting : Failure::Kind::kShutDown,
         .culprits = {rank},
         .text = sformat("lost {}: it has shut down or is exiting", roster_.describe({rank}))}});
  } else if (step.phase == Phase::kDrained && state_ == State::kDraining) {
    awaited_.erase(rank);
    if (!awaited_.empty()) return;
    // Only now may a rank exit: closing a connection could lose data that a peer has yet to read.
    await_all();
    state_ = State::kGathering;
    tell_all(Step{Phase::kClosed});
  }
}

void Coordinator::on(int rank, const Abort& abort, TimePoint /*now*/) {
  Failure cause = abort.cause;
  check(cause.culprits, roster_.size());
  cause.witness = rank;
  cause.text = sformat("{} failed: {}", roster_.describe({rank}), cause.text);
  this->abort(cause);
}

void Coordinator::on(int rank, Mail& mail, TimePoint /*now*/) {
  if (mail.peer < 0 || mail.peer >= roster_.size()) throw wire::Malformed();
  output_.send(mail.peer, Mail{rank, std::move(mail.bytes)});
}

void Coordinator::on(int rank, const Overdue& /*overdue*/, TimePoint now) {
  if (state_ == State::kRunning) watch_->on_overdue();
  if (state_ == State::kDraining && awaited_.contains(rank)) awaited_[rank] = now;
}

void Coordinator::on(int rank, Report& report, TimePoint now) {
  if (state_ == State::kRunning) watch_->on_report(rank, std::move(report), now);
}

void Coordinator::tick(TimePoint now) {
  if (deadline_ && now >= *deadline_) abort(blame_awaited(now));
  if (state_ != State::kRunning) return;
  if (const std::optional<Failure> cause = watch_->tick(now)) abort(*cause);
}

void Coordinator::await_all() {
  for (int rank = 0; rank < roster_.size(); ++rank) awaited_[rank] = std::nullopt;
  deadline_.reset();
}

/// A rank that still sends heartbeats is only held up, in a transfer with one that does not.
Failure Coordinator::blame_awaited(TimePoint now) const {
  Members silent;
  for (const auto& [rank, heard_at] : awaited_) {
    if (!heard_at || now - *heard_at > kWaitForCause) silent.push_back(rank);
  }
  if (silent.empty()) return {.text = "the ranks did not finish their transfers at shutdown"};
  return {.kind = Failure::Kind::kStalled,
          .culprits = silent,
          .text = sformat("{} kept the others waiting in {}", roster_.describe(silent),
                          state_ == State::kDraining ? "shutdown" : "init")};
}

void Coordinator::end_round(State next) {
  state_ = next;
  watch_.reset();
  matcher_.reset();
}

void Coordinator::abort(const Failure& cause) {
  if (state_ == State::kAborted) return;
  end_round(State::kAborted);
  deadline_.reset();
  tell_all(Abort{cause});
}

void Coordinator::tell_all(const ToRank& message) {
  for (int rank = 0; rank < roster_.size(); ++rank) output_.send(rank, message);
}

}  // namespace hvdrun::runtime
