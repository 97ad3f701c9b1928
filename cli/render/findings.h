#pragma once

#include <map>
#include <optional>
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

/// How the GPU tensors of a group of ranks will travel.
struct GpuRoute {
  static constexpr char kHostMemory[] = "host memory";
  /// The vendor's library is demanded, and cannot serve.
  static constexpr char kNone[] = "none";

  /// "NCCL" or "RCCL", with a `version`, or one of the above, with a `reason`.
  std::string way;
  std::string version;
  std::string reason;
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
  /// Among all ranks that have a GPU, and among those of each host. Nothing without GPUs.
  std::optional<GpuRoute> gpu_route;
  std::map<std::string, GpuRoute> host_gpu_routes;

  void fail(int exit_status, std::string message) {
    if (status == 0) status = exit_status;
    errors.push_back(std::move(message));
  }
};

}  // namespace hvdrun::cli
