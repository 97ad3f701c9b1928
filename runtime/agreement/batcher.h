#pragma once

#include <set>
#include <vector>

#include "runtime/agreement/decision.h"
#include "runtime/agreement/output.h"
#include "runtime/agreement/tree_root.h"

namespace hvdrun::runtime {

/// Fuses one process set's agreed operations without a timer. Operations that are agreed while the
/// members run a batch are held here, and are sent together when that batch is done.
///
/// A GPU batch is done only when the device has run it, which can be a whole backward pass after
/// the host enqueued it. Waiting that long would leave the network idle, so GPU operations are also
/// sent as soon as they fill a bucket, or when a rank waits for a GPU operation.
class Batcher {
 public:
  static constexpr size_t kGpuBucketBytes = size_t{25} << 20;
  /// A grouped operation of at least this size counts as a full bucket that the caller has built.
  static constexpr size_t kOwnBucketBytes = size_t{1} << 20;

  /// `tree` sends the decisions that were made from votes. It is null if this set never votes.
  Batcher(int32_t process_set, const Members& members, size_t fusion_bytes,
          CoordinatorOutput& output, TreeRoot* tree)
      : process_set_(process_set),
        members_(members),
        fusion_bytes_(fusion_bytes),
        output_(output),
        tree_(tree) {}

  void add(Decision decision);
  void on_batch_done(bool on_gpu);
  /// flush() and flush_gpu() send the held operations even if the members are busy.
  void flush();
  void flush_gpu() { flush(gpu_); }

 private:
  struct Queue {
    std::vector<Decision> held;
    std::set<std::string> held_votes;  // The names of the held decisions that were made from votes.
    size_t held_bytes = 0;
    int in_flight = 0;
  };

  void flush(Queue& queue);
  void send(std::span<Decision> decisions, bool report);

  int32_t process_set_;
  const Members& members_;
  size_t fusion_bytes_;
  CoordinatorOutput& output_;
  TreeRoot* tree_;
  Queue cpu_;
  Queue gpu_;
};

}  // namespace hvdrun::runtime
