#pragma once

#include <optional>
#include <string>

#include "runtime/bench/figures.h"

namespace hvdrun::bench {

/// Measures allreduce among the ranks whose hosts have NVIDIA or AMD GPUs, each on the GPU of its
/// local rank. All ranks call it, and rank 0 gets the figures, or nothing if no host has such a
/// GPU.
///
/// A failure of a GPU ends the job. The rank that met it prints the cause, or returns it as `error`
/// if it is rank 0, so that the other figures can still be reported.
std::optional<GpuFigures> time_gpus(const std::string& host_name);

}  // namespace hvdrun::bench
