#pragma once

#include <string>
#include <vector>

#include "cli/render/traits.h"
#include "discovery/plan/rank_plan.h"
#include "launcher/hosts/survey.h"

namespace hvdrun::cli {

/// A trait in which the machines are not all alike.
struct Difference {
  struct Group {
    std::string value;
    std::vector<std::string> hosts;
    /// True for all but the largest group, and for that too if another is as large.
    bool odd = false;
  };
  std::string trait;
  /// The smallest first.
  std::vector<Group> groups;
};

/// What a survey means for a job.
struct Findings {
  /// What would stop the job, and the exit status for the first of them.
  std::vector<std::string> errors;
  int status = 0;
  std::vector<std::string> warnings;
  std::vector<Difference> differences;
  /// Empty if a host was not reached.
  std::vector<discovery::HostSlots> slots;
};

}  // namespace hvdrun::cli
