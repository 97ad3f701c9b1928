#pragma once

#include <set>
#include <vector>

#include "base/clock.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// A send and its matching receive.
struct Pair {
  int sender;
  int receiver;
  Agreed sent;
  Agreed received;
  /// Whether either end is half of an exchange.
  bool exchange;
};

/// Sends out the matched pairs of one process set. A GPU runs one batch at a time, so a ring shift
/// whose pairs arrived in separate batches would use only one link at a time. To avoid that, pairs
/// that belong to exchanges on GPUs are held here, and each rank then gets all of its sends and
/// receives in one batch.
class PairBatcher {
 public:
  /// The longest that a pair is held. A late rank may itself be waiting for the held pair.
  static constexpr Duration kLongestHold = std::chrono::milliseconds(5);

  PairBatcher(int32_t process_set, CoordinatorOutput& output)
      : process_set_(process_set), output_(output) {}

  void add(Pair pair, TimePoint now);
  void flush();

  /// The ranks of the held pairs, and the time at which those pairs must be sent.
  [[nodiscard]] const std::set<int>& ranks() const { return ranks_; }
  [[nodiscard]] TimePoint deadline() const { return deadline_; }

  /// Whether GPU pairs can use the set's communicator. If not, they go through host memory.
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
