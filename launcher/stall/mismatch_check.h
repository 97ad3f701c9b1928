#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "launcher/inspection/inspector.h"
#include "launcher/protocol/group_calls.h"

namespace hvdrun::launcher::stall {

/// Compares the collectives that the ranks report, and finds one that completed although its sizes
/// or types differed. A finding fails the job, so whatever a correct program could cause is none.
/// No I/O.
class MismatchCheck {
 public:
  /// Replaces the rank's earlier report on that group. Throws wire::Malformed for a bad one.
  void add(int rank, protocol::GroupCalls calls);

  [[nodiscard]] bool has_found() const { return finding_.has_value(); }
  /// The report on the first finding. `ranks` gives the hosts. Requires has_found().
  [[nodiscard]] std::string report(const Inspection& ranks) const;

 private:
  using GroupKey = std::tuple<std::string, std::string, std::vector<int>>;

  struct Finding {
    GroupKey group;
    int64_t sequence = 0;
    std::map<int, protocol::Collective> by_rank;  ///< It grows as more ranks report.
  };

  std::map<GroupKey, std::map<int, protocol::GroupCalls>> reports_;  ///< By group and rank.
  std::optional<Finding> finding_;
};

}  // namespace hvdrun::launcher::stall
