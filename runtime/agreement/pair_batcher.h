#pragma once

#include <set>
#include <vector>

#include "base/clock.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// A send and the receive that it has met.
struct Pair {
  int sender;
  int receiver;
  Agreed sent;
  Agreed received;
  /// Whether either end is half of an exchange.
  bool exchange;
};

/// Sends out the pairs of one process set. A GPU runs one batch after another, so a ring shift
/// whose pairs came one by one would use one link at a time. So the halves of exchanges on GPUs
/// gather here, and then each rank gets all of its ends as one batch.
class PairBatcher {
 public:
  /// A pair waits no longer for the others, since a rank that is late may be waiting for it.
  static constexpr Duration kLongestHold = std::chrono::milliseconds(5);

  PairBatcher(int32_t process_set, CoordinatorOutput& output)
      : process_set_(process_set), output_(output) {}

  void add(Pair pair, TimePoint now);
  void flush();

  /// The ranks of the pairs that are held, and when those are due.
  [[nodiscard]] const std::set<int>& ranks() const { return ranks_; }
  [[nodiscard]] TimePoint deadline() const { return deadline_; }

  /// Whether pairs on GPUs can use the set's communicator, or must go through host memory.
  bool has_communicator = false;

 private:
  void send(std::vector<Pair> pairs);

  int32_t process_set_;
  CoordinatorOutput& output_;
  std::vector<Pair> held_;
  std::set<int> ranks_;
  TimePoint deadline_ = TimePoint::max();
};

}  // namespace hvdrun::runtime
