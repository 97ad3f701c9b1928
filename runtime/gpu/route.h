#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/clock.h"
#include "device_probe/gpu_route.h"
#include "hvdrun/hvdrun.h"
#include "runtime/ops/roster.h"

/// Chooses whether a group of ranks uses NCCL or RCCL, or goes through host memory. No I/O.
namespace hvdrun::gpu {

/// HVDRUN_GPU_COLLECTIVES.
using Preference = device_probe::RoutePreference;

struct GpuSettings {
  Preference preference = Preference::kAuto;
  Duration timeout = std::chrono::seconds(600);
  /// Whether the program gets results before the GPU has finished them
  /// (HOROVOD_ENABLE_ASYNC_COMPLETION).
  bool runs_ahead = false;

  /// Throws InputError.
  static GpuSettings from_environment();
};

/// A rank's preference and GPU capabilities, which it sends to the other members. The size is
/// fixed, so that a single allgather can exchange them.
struct RankSupport {
  enum class MissingPart : int32_t { kNothing, kLibrary, kKernels, kMemory };

  Preference preference = Preference::kAuto;
  /// HVDRUN_CPU on a rank that joined before it had used a GPU.
  hvdrun_device kind = HVDRUN_CPU;
  int32_t version = 0;
  char pci_address[32] = {};
  MissingPart missing = MissingPart::kNothing;
  /// The error message that explains `missing`.
  char error[464] = {};
};

struct RouteChoice {
  /// Why the tensors go through host memory, or empty if they do not.
  std::string obstacle;
  /// Whether the choice also applies to later operations. If not, the next collective chooses
  /// again.
  bool lasting = true;
};

/// Gives every member the same answer. Throws Error if a member prefers kVendor and NCCL or RCCL
/// cannot be used.
RouteChoice choose_route(std::span<const RankSupport> supports, const runtime::Members& members,
                         const runtime::Roster& roster);

}  // namespace hvdrun::gpu
