#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/clock.h"
#include "hvdrun/hvdrun.h"
#include "runtime/ops/roster.h"

/// How a group of ranks chooses between the vendor's library and host memory. No I/O.
namespace hvdrun::gpu {

/// HVDRUN_GPU_COLLECTIVES.
enum class Preference : int32_t { kAuto, kVendor, kHost };

struct GpuSettings {
  Preference preference = Preference::kAuto;
  Duration timeout = std::chrono::seconds(600);
  /// Whether the program gets results that the GPU has yet to finish.
  bool runs_ahead = false;

  /// Throws InputError.
  static GpuSettings from_environment();
};

/// What each rank tells the others. Of fixed size, so that one allgather carries it.
struct Offer {
  enum class Lacks : int32_t { kNothing, kLibrary, kKernels, kMemory };

  Preference preference = Preference::kAuto;
  /// HVDRUN_CPU on a rank that joined before it had used a GPU.
  hvdrun_device kind = HVDRUN_CPU;
  int32_t version = 0;
  char pci_address[32] = {};
  Lacks lacks = Lacks::kNothing;
  /// Why it lacks that.
  char trouble[464] = {};
};

struct Choice {
  /// Why the tensors go through host memory, or empty if they do not.
  std::string obstacle;
  /// Whether it holds for later operations too.
  bool lasting = true;
};

/// Gives every member the same answer. Throws Error if the vendor's library is demanded and cannot
/// serve.
Choice choose_route(std::span<const Offer> offers, const runtime::Members& members,
                    const runtime::Roster& roster);

}  // namespace hvdrun::gpu
