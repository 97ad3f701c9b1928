#pragma once

#include <functional>
#include <string>
#include <vector>

#include "contract/arrivals.h"
#include "rendezvous_server/client.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/watched_wait.h"

namespace hvdrun::runtime {

/// Describes the step for which the ranks are meeting.
struct ArrivalOptions {
  std::string place = "init";  ///< As for WatchedWait.
  bool rank_0_is_next = true;  ///< Once all have arrived, the others wait for rank 0.
};

/// Applies the stall check while one rank waits for the others to reach a meeting in the rendezvous
/// store. Only one of the waiting ranks logs each warning. If the meeting completes within half a
/// second, this class makes no request to the store.
class ArrivalWatch {
 public:
  /// The first three arguments must outlive this object.
  ArrivalWatch(const rendezvous::Client& store, const Meeting& meeting,
               const std::function<bool()>& interrupted,
               const ArrivalOptions& arrival_options = {});

  /// Call it about every 100 ms. Past the stall limit it throws FailureError, with the missing
  /// ranks as the culprits.
  void check();

 private:
  [[nodiscard]] Duration pause() const;
  /// Records which ranks are missing. Returns whether this rank should log a warning that is due.
  bool list_arrivals();
  [[nodiscard]] contract::ArrivalList read_arrivals() const;
  [[nodiscard]] std::string describe(const Members& ranks);
  [[nodiscard]] std::optional<std::string> get(std::string_view scope, std::string_view key) const;

  const rendezvous::Client& store_;
  const Meeting& meeting_;
  const std::function<bool()>& interrupted_;
  const bool rank_0_is_next_;
  WatchedWait wait_;
  TimePoint next_call_;
  int warnings_ = 0;
  /// Host names by launched rank. Empty under Horovod's launcher.
  std::vector<std::string> hosts_;
};

}  // namespace hvdrun::runtime
