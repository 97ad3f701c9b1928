#pragma once

#include <map>

#include "runtime/agreement/vote_merger.h"

namespace hvdrun::runtime {

/// Where a TreeNode's messages go.
class TreeOutput {
 public:
  virtual ~TreeOutput() = default;

  /// On rank 0 the answer can reach TreeNode::receive() before this returns.
  virtual void to_coordinator(ToCoordinator message) = 0;
  virtual void to_parent(int parent, const ToCoordinator& vote) = 0;
  virtual void to_children(const Members& children, const ToRank& batch) = 0;
  /// The implementation may call TreeNode::send().
  virtual void to_session(ToRank message) = 0;
};

/// One rank's node in the agreement tree, between the rank's session and its links. While the ranks
/// vote, the node turns submissions into votes, and turns shared batches back into batches with the
/// rank's own ids. The session cannot tell whether an operation went through the tree.
///
/// Voting is only an optimisation. The node keeps each submission until it is answered, and can
/// always withdraw the submission, which means sending it directly to the coordinator. Reads no
/// clock and does no I/O.
class TreeNode {
 public:
  TreeNode(const TreeShape& shape, int rank, TreeOutput& output)
      : rank_(rank),
        parent_(shape.parent_of(rank)),
        children_(shape.children_of(rank)),
        output_(output),
        merger_(shape, rank) {}

  /// Takes a message from the rank's session.
  void send(ToCoordinator message, TimePoint now);
  /// Takes a message from the coordinator or the parent. Both receive() and receive_vote() may
  /// throw wire::Malformed.
  void receive(ToRank message, TimePoint now);
  void receive_vote(int child, Vote vote);

  /// Call at each heartbeat. Withdraws all votes if any has waited too long, so that the
  /// coordinator can report which ranks are missing.
  void tick(TimePoint now);
  /// A link to the parent or to a child has ended, so this rank will not vote again.
  void lose_neighbour(TimePoint now);

 private:
  struct Unanswered {
    Submit submit;
    TimePoint since;
  };

  void vote(Submit submit, TimePoint now);
  void withdraw(TimePoint now);
  void deliver(SharedBatch shared);

  const int rank_;
  const int parent_;
  const Members children_;
  TreeOutput& output_;
  VoteMerger merger_;

  std::optional<uint64_t> epoch_;  // Set while this rank votes.
  bool lost_neighbour_ = false;
  uint64_t sent_directly_ = 0;  // The number of messages with a TreeEffect not sent as votes.
  std::multimap<std::string, Unanswered> unanswered_;  // By name, and then oldest first.
  uint64_t batches_received_ = 0;
  // Batches that arrived before an earlier batch that took another route, by number.
  std::map<uint64_t, SharedBatch> early_batches_;
};

}  // namespace hvdrun::runtime
