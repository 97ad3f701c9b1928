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
  const Submit* submit;  ///< of the first of `present`; valid until the next event
  Members present;
  Members missing;
  TimePoint since;
};

/// Meets each send with its receive.
class PairMatcher {
 public:
  PairMatcher(const Roster& roster, CoordinatorOutput& output) : roster_(roster), output_(output) {}

  /// Gives the pair if it found its other end.
  std::optional<Pair> submit(int rank, Submit submit, TimePoint now);

  /// Whether one of `ranks` has half of an exchange in that set that is still to be met.
  [[nodiscard]] bool has_open_exchange(int32_t process_set, const std::set<int>& ranks) const;

  /// Fails each waiting end for which `why` gives a reason.
  void fail_if(const std::function<std::string(const Submit&)>& why);

  /// Drops the waiting ends of a rank that has left, and fails those that wait for it. So it does
  /// with a receive from any source if `has_no_sender(its set, its rank)`.
  void depart(int rank, const Failure& departure,
              const std::function<bool(int32_t, int)>& has_no_sender);

  /// A receive from any source is listed as missing nobody.
  void list_unmatched(std::vector<Unmatched>& list) const;

 private:
  struct End {
    int rank;
    Submit submit;
    TimePoint since;
    uint64_t arrival;
  };
  /// The set, the name, the receiver, and the sender unless any will do.
  using Key = std::tuple<int32_t, std::string, int, std::optional<int>>;
  using Waiting = std::map<Key, std::list<End>>;

  /// The entry whose first end a send or receive with this key is to meet: the oldest that fits.
  Waiting::iterator find_other_end(const Key& key, bool sends);
  Pair meet(End& send, const End& receive);

  const Roster& roster_;
  CoordinatorOutput& output_;
  uint64_t arrivals_ = 0;
  Waiting waiting_;               // each list holds only sends, or only receives
  std::set<int> between_halves_;  // They have submitted an exchange's send, and not its receive.
};

/// Tells one rank that its operation has failed.
void send_failure(CoordinatorOutput& output, int rank, const Submit& submit, hvdrun_status status,
                  const std::string& why);

/// Tells one rank that its operation needs a rank that has left.
void send_departure(CoordinatorOutput& output, int rank, uint64_t id, const Failure& departure);

}  // namespace hvdrun::runtime
