#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hvdrun::discovery {

/// The part of a host that a scheduler gave to the job, and may not enforce.
struct HostShare {
  /// The job has at most this many CPUs there.
  std::optional<int> cpus;
  /// The names of its GPUs, such as "gpu2". Empty if the scheduler names none.
  std::vector<std::string> gpus;
};

}  // namespace hvdrun::discovery
