#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hvdrun::discovery {

/// The part of a host that a scheduler gave to the job. The scheduler does not always enforce it.
struct HostShare {
  /// The job has at most this many CPUs on the host.
  std::optional<int> cpus;
  /// The names of the job's GPUs on the host, such as "gpu2". Empty if the scheduler names none.
  std::vector<std::string> gpus;
};

}  // namespace hvdrun::discovery
