#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "runtime/agreement/tree_shape.h"
#include "runtime/ops/messages.h"

namespace hvdrun::runtime {

/// Merges one rank's own vote on an operation with those of its children in the agreement tree.
class VoteMerger {
 public:
  VoteMerger(const TreeShape& shape, int rank);

  /// Takes a vote from the rank itself or from a child, and returns the subtree's merged vote once
  /// every sender has voted. Votes with the same name are matched in the order in which each sender
  /// sent them. Throws wire::Malformed for a vote that `sender` could not have made.
  std::optional<Vote> add(int sender, Vote vote);

 private:
  /// The votes received so far for one operation. They are nearly always identical, and then only
  /// one copy is stored.
  struct Ballot {
    std::vector<bool> has_voted;  // By sender.
    size_t missing;
    uint64_t batches_received;
    std::string usual;  // The first submission that was seen.
    // By sender, the runs that differ from `usual`.
    std::map<size_t, std::vector<Vote::Run>> unusual;
  };

  [[nodiscard]] std::vector<Vote::Run> merged_runs(const Ballot& ballot) const;

  Members senders_;                     // The rank itself, and then its children.
  std::vector<uint32_t> ranks_behind_;  // By sender, the number of ranks that it votes for.
  uint64_t epoch_ = 0;
  std::unordered_map<std::string, std::list<Ballot>> open_;
};

}  // namespace hvdrun::runtime
