#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "runtime/agreement/batcher.h"
#include "runtime/agreement/pair_matcher.h"
#include "runtime/agreement/process_set_ids.h"

namespace hvdrun::runtime {

/// Matches the ranks' operations by name, from one init to the next shutdown. It owns the process
/// sets, and tracks which ranks are in a join or have left. Reads no clock and does no I/O.
class Matcher {
 public:
  /// `process_sets` get the ids 1, 2, ... `tree` is null if the job has no agreement tree.
  Matcher(const Roster& roster, const std::vector<Members>& process_sets, size_t fusion_bytes,
          CoordinatorOutput& output, TreeRoot* tree = nullptr);

  void submit(int rank, Submit submit, TimePoint now);
  /// Takes a collective that all ranks have voted on, which implies that no rank is in a join or
  /// has left.
  void submit_vote(std::vector<SubmitRun> runs);
  /// Sends the global process set's collectives that are held for fusion.
  void flush_everyone() { sets_.at(0).batcher.flush(); }
  void on_batch_done(const BatchDone& done);
  void flush_gpu(int32_t process_set);
  /// When release_due() next has something to send.
  [[nodiscard]] TimePoint deadline() const { return deadline_; }
  void release_due(TimePoint now);
  /// Sends all that is held back for fusion.
  void flush();
  /// Sends the rank its agreed operations, and drops its other operations. After this call, every
  /// operation that needs the rank fails with `departure`.
  void depart(int rank, const Failure& departure);

  /// Whether there is a process set with several members, none of which has left.
  [[nodiscard]] bool has_whole_set() const;

  /// Oldest first. Joins are left out, because they are expected to wait.
  [[nodiscard]] std::vector<Unmatched> unmatched() const;

 private:
  struct Pending {
    std::vector<Submit> submitted;  // By member; the id is 0 until the member submits.
    size_t covered;                 // The number of members that have submitted or are in a join.
    TimePoint since;
    TimePoint deadline = TimePoint::max();
    Duration timeout{};
  };
  /// A collective that has timed out. The late ranks get the same failure when they submit it.
  struct Expired {
    std::string name;
    Members late;
    Failure cause;
  };
  using PendingByName = std::unordered_map<std::string, std::list<Pending>>;
  struct ProcessSet {
    ProcessSet(int32_t id, Members ranks, size_t fusion_bytes, CoordinatorOutput& output,
               TreeRoot* tree = nullptr)
        : members(std::move(ranks)),
          batcher(id, members, fusion_bytes, output, tree),
          pairs(id, output) {}

    void flush() {
      batcher.flush();
      pairs.flush();
    }

    Members members;
    Batcher batcher;
    PairBatcher pairs;
    PendingByName pending;
    std::list<Expired> expired;
    bool uses_gpu = false;
    size_t joined = 0;
    const Failure* departure = nullptr;  // The departure of the first member that left.
  };

  void submit_end(ProcessSet& set, int rank, Submit submit, TimePoint now);
  void submit_collective(ProcessSet& set, int rank, Submit submit, TimePoint now);
  PendingByName::iterator release_ready(ProcessSet& set, PendingByName::iterator named);
  bool fail_if_expired(ProcessSet& set, int rank, const Submit& submit);
  void expire_due(ProcessSet& set, TimePoint now);
  void expire(ProcessSet& set, const std::string& name, const Pending& use);
  void find_set(int rank, const Submit& submit);
  void join(int rank, const Submit& submit);
  void fail_ends_of_joined_ranks();
  void fail_joins(int leaver, const Failure& departure);
  [[nodiscard]] const Failure* departure_that_fails(int rank, const Submit& submit,
                                                    const ProcessSet& set) const;
  /// Whether the set has other members than `rank`, and all of them have left.
  [[nodiscard]] bool is_left_alone(const ProcessSet& set, int rank) const;
  void add_set(Agreed& agreed);
  void remove_set(Agreed& agreed);
  [[nodiscard]] bool has_joined(int rank) const { return join_ids_[rank] != 0; }

  const Roster& roster_;
  size_t fusion_bytes_;
  CoordinatorOutput& output_;
  TreeRoot* tree_;
  std::map<int32_t, ProcessSet> sets_;
  ProcessSetIds set_ids_;
  PairMatcher pairs_;
  std::vector<uint64_t> join_ids_;
  std::map<int, Failure> departures_;
  std::vector<bool> has_used_gpu_;
  bool all_have_used_gpu_ = false;  // Set by a vote in which every rank had GPU tensors.
  TimePoint deadline_ = TimePoint::max();
};

}  // namespace hvdrun::runtime
