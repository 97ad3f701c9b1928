#include "runtime/agreement/tree_root.h"

#include <algorithm>
#include <unordered_map>

namespace hvdrun::runtime {
namespace {

/// Starting and stopping cost about as much as agreeing on two operations directly. This pause
/// keeps that small in a job whose voting is stopped again and again.
constexpr int kOperationsBeforeRestart = 16;

/// Whether the message must stay in order with the batches. The others may arrive at any time.
bool follows_batches(const ToRank& message) {
  return !std::holds_alternative<RelayedMessage>(message) &&
         !std::holds_alternative<Probe>(message) && !std::holds_alternative<Awaited>(message);
}

}  // namespace

void TreeRoot::send(int rank, const ToRank& message) {
  if (follows_batches(message)) {
    catch_up(rank);
    sent_direct_message_ = true;
  }
  output_.send(rank, message);
}

void TreeRoot::catch_up(int rank) {
  const uint64_t sent = std::exchange(ranks_[rank].last_batch_sent_directly, last_batch_);
  const auto lacking = static_cast<ptrdiff_t>(std::min(last_batch_ - sent, unconfirmed_.size()));
  for (auto batch = unconfirmed_.end() - lacking; batch != unconfirmed_.end(); ++batch)
    output_.send(rank, *batch);
}

void TreeRoot::send_shared(Batch batch, std::span<Decision> decisions) {
  ToRank message = SharedBatch{.number = last_batch_ + 1, .batch = std::move(batch)};
  auto& shared = std::get<SharedBatch>(message);
  for (Decision& decision : decisions) shared.names.push_back(std::move(decision.name));
  const bool differs_by_rank =
      std::ranges::any_of(decisions, [](const Decision& each) { return !each.splits.empty(); });
  if (std::exchange(sent_direct_message_, false) || differs_by_rank) {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      catch_up(rank);
      set_received_rows(shared.batch, decisions, rank);
      output_.send(rank, message);
      ranks_[rank].last_batch_sent_directly = shared.number;
    }
  } else {
    shared.through_tree = true;
    output_.send(0, message);
    shared.through_tree = false;
  }
  last_batch_ = shared.number;
  unconfirmed_.push_back(std::move(shared));
}

void TreeRoot::start_voting() {
  if (output_.watches_submissions()) return;
  voting_ = true;
  ++epoch_;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank)
    send(rank, StartVoting{epoch_, ranks_[rank].received_directly});
}

void TreeRoot::stop_voting() {
  voting_ = false;
  agreed_directly_ = 0;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) send(rank, StopVoting{});
}

void TreeRoot::on_agreed_directly(bool nothing_pending) {
  agreed_directly_ = std::min(agreed_directly_ + 1, kOperationsBeforeRestart);
  if (agreed_directly_ == kOperationsBeforeRestart && nothing_pending) start_voting();
}

bool TreeRoot::accept(const Vote& vote) {
  if (!voting_ || vote.epoch != epoch_) return false;
  while (!unconfirmed_.empty() && unconfirmed_.front().number <= vote.batches_received)
    unconfirmed_.pop_front();
  return true;
}

void TreeRoot::remove_answered(Withdrawal& withdrawal) const {
  std::unordered_map<std::string_view, int> answers;
  for (auto shared = unconfirmed_.rbegin();
       shared != unconfirmed_.rend() && shared->number > withdrawal.batches_received; ++shared) {
    for (const std::string& name : shared->names) ++answers[name];
  }
  std::erase_if(withdrawal.votes, [&](const Withdrawal::Entry& vote) {
    const auto found = answers.find(vote.submit.name);
    return found != answers.end() && found->second-- > 0;
  });
}

}  // namespace hvdrun::runtime
