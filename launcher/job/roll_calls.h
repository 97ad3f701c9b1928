#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Tells the ranks that wait in init which others have arrived; see contract/roll_call.h. No I/O.
class RollCalls {
 public:
  explicit RollCalls(const rendezvous::Store& store) : store_(store) {}

  [[nodiscard]] rendezvous::Reply answer(const rendezvous::Request& request,
                                         const std::vector<std::string>& hosts_by_rank);

 private:
  const rendezvous::Store& store_;
  std::map<std::string, int64_t> warnings_given_;  ///< By the meeting's scope.
};

}  // namespace hvdrun::launcher
