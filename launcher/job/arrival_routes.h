#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "contract/arrivals.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Tells the ranks that wait in init which others have arrived; see contract/arrivals.h. No I/O.
class ArrivalRoutes {
 public:
  using HostsByRank = std::function<std::vector<std::string>()>;

  explicit ArrivalRoutes(rendezvous::Store& store) : store_(store) {}

  /// Like Store::handle(). A rank's arrival also answers the requests that wait for that rank.
  [[nodiscard]] rendezvous::Store::Answers handle(int front, const rendezvous::Request& request,
                                                  const HostsByRank& hosts_by_rank);

 private:
  contract::ArrivalList list_arrivals(const std::string& scope, int64_t warning);

  rendezvous::Store& store_;
  std::map<std::string, int64_t> warnings_given_;  ///< By rendezvous scope.
};

}  // namespace hvdrun::launcher
