#pragma once

#include <span>
#include <vector>

#include "runtime/ops/messages.h"

namespace hvdrun::runtime {

/// The outcome of one operation, for all members of its process set.
struct Decision {
  Agreed agreed;                             ///< The part that is the same for all members.
  std::vector<uint64_t> ids;                 ///< By member; 0 for a member that is in a join.
  std::vector<std::vector<int64_t>> splits;  ///< For an alltoall, the splits of each member.
  size_t bytes = 0;                          ///< The size that counts toward the fusion limit.
  std::string name;                          ///< Replaces `ids` in a decision made from a vote.

  [[nodiscard]] bool is_from_vote() const { return ids.empty(); }
};

/// Compares what `members` submitted under one name. A member that is in a join has the id 0. The
/// decision holds an error that says who submitted what, or the row counts to expect, or the
/// complete result if the inputs were sent inline.
Decision decide(std::vector<Submit> submitted, const Members& members, const Roster& roster);

/// Consecutive ranks whose submissions are identical.
struct SubmitRun {
  Submit submit;
  size_t ranks = 0;
};

/// Like decide(), for a vote of all ranks of the job. If all submissions are identical and carry no
/// inline data, the ranks are not compared one by one.
Decision decide_vote(std::vector<SubmitRun> runs, const Members& everyone, const Roster& roster);

/// For each alltoall in `batch`, sets the row counts that `member` will receive. `decisions` has
/// one entry for each operation of the batch.
void set_received_rows(Batch& batch, std::span<const Decision> decisions, size_t member);

/// Returns why a send and its receive do not match, or "" if they do.
std::string compare_ends(const Submit& send, int sender, const Submit& receive, int receiver,
                         const Roster& roster);

}  // namespace hvdrun::runtime
