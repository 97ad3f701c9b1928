#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/render/traits.h"
#include "discovery/plan/rank_plan.h"
#include "launcher/hosts/survey.h"

namespace hvdrun::cli {

/// A Trait, or a package version, in which the hosts differ.
struct Difference {
  struct Group {
    std::string value;
    std::vector<std::string> hosts;
    /// Whether the group is an outlier: true for all groups but the largest, and for all in a tie.
    bool odd = false;
  };
  std::string trait;
  /// The hosts grouped by their value, with the smallest group first.
  std::vector<Group> groups;
};

/// How the GPU tensors of a group of ranks will travel.
struct GpuRoute {
  static constexpr char kHostMemory[] = "host memory";
  /// HVDRUN_GPU_COLLECTIVES demands NCCL or RCCL, but the library cannot be used.
  static constexpr char kNone[] = "none";

  /// Either "NCCL" or "RCCL", with `version` set, or kHostMemory or kNone, with `reason` set.
  std::string way;
  std::string version;
  std::string reason;
};

/// The conclusions that `hvdrun check` draws for a job from a Survey of its hosts.
struct Findings {
  /// The errors that would stop the job, and the exit status for the first of them.
  std::vector<std::string> errors;
  int status = 0;
  std::vector<std::string> warnings;
  std::vector<Difference> differences;
  /// Empty if a host was not reached.
  std::vector<discovery::HostSlots> slots;
  /// The route among all ranks that have a GPU, and the route within each host, by host name. Both
  /// are empty if there are no GPUs.
  std::optional<GpuRoute> gpu_route;
  std::map<std::string, GpuRoute> host_gpu_routes;

  void fail(int exit_status, std::string message) {
    if (status == 0) status = exit_status;
    errors.push_back(std::move(message));
  }
};

}  // namespace hvdrun::cli
