#include "runtime/agreement/tree_node.h"

#include <algorithm>

#include "runtime/agreement/voting_rules.h"

namespace hvdrun::runtime {
namespace {

constexpr Duration kLongWait = std::chrono::milliseconds(500);

}  // namespace

void TreeNode::send(ToCoordinator message, TimePoint now) {
  const TreeEffect effect = tree_effect(message);
  if (effect == TreeEffect::kVote && epoch_) return vote(std::get<Submit>(std::move(message)), now);
  if (effect != TreeEffect::kNone) ++sent_directly_;
  if (effect == TreeEffect::kEndsVoting) withdraw(now);
  // The coordinator must not report a deadlock while there are submissions that it has not seen.
  if (auto* report = std::get_if<Report>(&message)) report->busy |= !unanswered_.empty();
  output_.to_coordinator(std::move(message));
}

void TreeNode::vote(Submit submit, TimePoint now) {
  Vote own{.epoch = epoch_.value_or(0), .batches_received = batches_received_, .name = submit.name};
  // Without its id, the submission has the same bytes on all ranks that agree.
  const uint64_t id = std::exchange(submit.id, Vote::kSubmitId);
  own.runs.push_back({1, wire::encode(submit)});
  submit.id = id;
  unanswered_.emplace(own.name, Unanswered{std::move(submit), now});
  receive_vote(rank_, std::move(own));
}

void TreeNode::receive_vote(int child, Vote vote) {
  std::optional<Vote> merged = merger_.add(child, std::move(vote));
  if (!merged) return;
  if (rank_ == 0) return output_.to_coordinator(std::move(*merged));
  output_.to_parent(parent_, std::move(*merged));
}

void TreeNode::receive(ToRank message, TimePoint now) {
  if (auto* shared = std::get_if<SharedBatch>(&message)) {
    if (shared->through_tree && !children_.empty()) output_.to_children(children_, message);
    // The batch has arrived both directly and through the tree.
    if (shared->number <= batches_received_) return;
    early_batches_.try_emplace(shared->number, std::move(*shared));
    while (auto next = early_batches_.extract(batches_received_ + 1))
      deliver(std::move(next.mapped()));
  } else if (const auto* start = std::get_if<StartVoting>(&message)) {
    // A vote could overtake a direct message that is still in flight, so do not start voting then.
    // That message will end the epoch.
    if (start->received_directly == sent_directly_ && !lost_neighbour_) epoch_ = start->epoch;
  } else if (std::holds_alternative<StopVoting>(message)) {
    withdraw(now);
    unanswered_.clear();  // No shared batch follows, and other batches carry the ids.
  } else {
    output_.to_session(std::move(message));
  }
}

void TreeNode::deliver(SharedBatch shared) {
  Batch& batch = shared.batch;
  if (shared.names.size() != batch.ops.size()) throw wire::Malformed();
  for (size_t i = 0; i < batch.ops.size(); ++i) {
    const auto oldest = unanswered_.lower_bound(shared.names[i]);
    if (oldest == unanswered_.end() || oldest->first != shared.names[i]) throw wire::Malformed();
    batch.ops[i].id = oldest->second.submit.id;
    unanswered_.erase(oldest);
  }
  batch.report &= rank_ == 0;
  ++batches_received_;
  output_.to_session(std::move(batch));
}

void TreeNode::tick(TimePoint now) {
  const auto is_old = [&](const auto& entry) { return now - entry.second.since > kLongWait; };
  if (std::ranges::any_of(unanswered_, is_old)) withdraw(now);
}

void TreeNode::lose_neighbour(TimePoint now) {
  lost_neighbour_ = true;
  withdraw(now);
}

void TreeNode::withdraw(TimePoint now) {
  if (!std::exchange(epoch_, std::nullopt)) return;
  Withdrawal withdrawal{.batches_received = batches_received_};
  for (const auto& [name, vote] : unanswered_) {
    const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(now - vote.since);
    withdrawal.votes.push_back({vote.submit, static_cast<uint32_t>(waited.count())});
  }
  std::ranges::sort(withdrawal.votes, {}, [](const auto& vote) { return vote.submit.id; });
  output_.to_coordinator(std::move(withdrawal));
}

}  // namespace hvdrun::runtime
