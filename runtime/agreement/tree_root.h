#pragma once

#include <deque>
#include <span>

#include "runtime/agreement/decision.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// The coordinator's end of the agreement tree. It starts and stops the voting, and keeps each
/// rank's messages in order, although some go through the tree and some over the rank's own link.
/// All of the coordinator's output passes through it. Reads no clock and does no I/O.
///
/// Shared batches are numbered, and ranks process them in that order. Two rules order them relative
/// to direct messages, without making a direct message depend on a third rank:
///
/// - Before a direct message, a rank is sent copies of the shared batches that it may lack.
/// - After a direct message, the next shared batch is sent directly to every rank.
class TreeRoot : public CoordinatorOutput {
 public:
  TreeRoot(int size, CoordinatorOutput& output) : output_(output), ranks_(size) {}

  void send(int rank, const ToRank& message) override;
  void warn(const std::string& text) override { output_.warn(text); }
  bool host_answers(int rank) override { return output_.host_answers(rank); }
  void on_submitted(const Submit& submit, int rank, bool first) override {
    output_.on_submitted(submit, rank, first);
  }
  void on_agreed(const std::string& name) override { output_.on_agreed(name); }
  [[nodiscard]] bool watches_submissions() const override { return output_.watches_submissions(); }

  /// Sends a batch to all ranks. `decisions` are the batch's operations, all made from votes.
  void send_shared(Batch batch, std::span<Decision> decisions);

  [[nodiscard]] bool is_voting() const { return voting_; }
  /// Call only while no collective on the global process set is pending.
  void start_voting();
  /// Call only after every operation that was agreed by vote has been sent.
  void stop_voting();

  /// Counts a message with a TreeEffect that `rank` has sent directly.
  void count_direct_message(int rank) { ++ranks_[rank].received_directly; }
  /// Call when all ranks have submitted an operation directly that they could have voted on. After
  /// enough such operations, voting restarts at the next call with `nothing_pending` set.
  void on_agreed_directly(bool nothing_pending);
  /// Returns false if the vote does not belong to the current epoch, and must be ignored.
  [[nodiscard]] bool accept(const Vote& vote);
  /// Removes the votes that were already answered by shared batches which the withdrawing rank had
  /// not yet received.
  void remove_answered(Withdrawal& withdrawal) const;

 private:
  struct Rank {
    uint64_t received_directly = 0;
    uint64_t last_batch_sent_directly = 0;
  };

  void catch_up(int rank);

  CoordinatorOutput& output_;
  std::vector<Rank> ranks_;
  bool voting_ = false;
  uint64_t epoch_ = 0;
  int agreed_directly_ = 0;  // Since voting last stopped.
  uint64_t last_batch_ = 0;
  bool sent_direct_message_ = false;     // Since the last shared batch.
  std::deque<SharedBatch> unconfirmed_;  // Some rank may not have received these yet.
};

}  // namespace hvdrun::runtime
