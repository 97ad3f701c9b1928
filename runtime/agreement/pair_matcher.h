#pragma once

#include <functional>
#include <list>
#include <map>
#include <tuple>

#include "base/clock.h"
#include "runtime/agreement/output.h"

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

  /// True if it found its other end.
  bool submit(int rank, Submit submit, TimePoint now);

  /// Fails each waiting end for which `why` gives a reason.
  void fail_if(const std::function<std::string(const Submit&)>& why);

  /// Drops the waiting ends of a rank that has left, and fails those that wait for it.
  void depart(int rank, const Failure& departure);

  void list_unmatched(std::vector<Unmatched>& list) const;

 private:
  struct End {
    int rank;
    Submit submit;
    TimePoint since;
  };
  using Key = std::tuple<int32_t, int, int, std::string>;  // set, sender, receiver, name

  void meet(End& send, const End& receive);

  const Roster& roster_;
  CoordinatorOutput& output_;
  std::map<Key, std::list<End>> waiting_;  // each list holds only sends, or only receives
};

/// Tells one rank that its operation has failed.
void send_failure(CoordinatorOutput& output, int rank, const Submit& submit, hvdrun_status status,
                  const std::string& why);

/// Tells one rank that its operation needs a rank that has left.
void send_departure(CoordinatorOutput& output, int rank, uint64_t id, const Failure& departure);

}  // namespace hvdrun::runtime
