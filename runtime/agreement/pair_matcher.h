#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "base/clock.h"
#include "runtime/agreement/pair_batcher.h"

namespace hvdrun::runtime {

/// An operation that some ranks have submitted and others have not.
struct Unmatched {
  const Submit* submit;  ///< The submission of present[0]. Valid until the matcher's next event.
  Members present;
  Members missing;
  TimePoint since;
};

/// Matches each send with its receive. An "end" is a send or a receive.
class PairMatcher {
 public:
  PairMatcher(const Roster& roster, CoordinatorOutput& output) : roster_(roster), output_(output) {}

  /// Returns the pair if the matching send or receive was already waiting.
  std::optional<Pair> submit(int rank, Submit submit, TimePoint now);

  /// Whether any of `ranks` has an unmatched half of an exchange in the process set.
  [[nodiscard]] bool has_open_exchange(int32_t process_set, const std::set<int>& ranks) const;

  /// Fails each waiting end for which `why` returns a non-empty reason.
  void fail_if(const std::function<std::string(const Submit&)>& why);

  /// Drops the waiting ends of a rank that has left, and fails the ends that wait for that rank.
  /// Also fails a receive from any source if `has_no_sender(process set, receiver)` returns true.
  void depart(int rank, const Failure& departure,
              const std::function<bool(int32_t, int)>& has_no_sender);

  /// A receive from any source is listed with an empty `missing`.
  void list_unmatched(std::vector<Unmatched>& list) const;

 private:
  struct End {
    int rank;
    Submit submit;
    TimePoint since;
    uint64_t arrival;
  };
  /// The process set, the name, the receiver and the sender. The sender is empty for a receive from
  /// any source.
  using Key = std::tuple<int32_t, std::string, int, std::optional<int>>;
  using Waiting = std::map<Key, std::list<End>>;

  /// Finds the entry whose first end is the oldest match for a send or receive with this key.
  Waiting::iterator find_other_end(const Key& key, bool sends);
  Pair meet(End& send, const End& receive);

  const Roster& roster_;
  CoordinatorOutput& output_;
  uint64_t arrivals_ = 0;
  Waiting waiting_;  // each list holds only sends, or only receives
  // The ranks that have submitted an exchange's send but not yet its receive.
  std::set<int> between_halves_;
};

/// Tells one rank that its operation has failed.
void send_failure(CoordinatorOutput& output, int rank, const Submit& submit, hvdrun_status status,
                  const std::string& why);

/// Tells one rank that its operation has failed because it needs a rank that has left or is late.
void send_departure(CoordinatorOutput& output, int rank, uint64_t id, const Failure& departure);

}  // namespace hvdrun::runtime
