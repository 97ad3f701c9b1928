#pragma once

#include <optional>
#include <string>

#include "runtime/bench/figures.h"

namespace hvdrun::bench {

/// Measures allreduce among the ranks whose hosts have NVIDIA or AMD GPUs. Each rank uses the GPU
/// of its local rank. All ranks must make this call. Rank 0 gets the figures, or nullopt if no host
/// has such a GPU.
///
/// A GPU failure ends the job. The failing rank prints the cause, except that rank 0 returns it in
/// `error`, so that the other figures can still be reported.
std::optional<GpuFigures> time_gpus(const std::string& host_name);

}  // namespace hvdrun::bench
