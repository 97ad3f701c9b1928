#pragma once

#include <vector>

#include "launcher/agent/inspection/process_figures.h"

namespace hvdrun::agent {

/// What the hook of a process has said of it, in this inspection or an earlier one.
enum class Evidence { kNone, kHasFramework, kDistributed };

struct RankProcess {
  ProcessFigures figures;
  Evidence evidence = Evidence::kNone;
  /// Its main thread is in Python's subprocess module.
  bool in_subprocess_call = false;
};

/// The position of the rank's program, as opposed to the wrappers above it and the helpers below.
/// `processes` is not empty, and has parents first.
size_t choose_program(const std::vector<RankProcess>& processes);

/// The positions of the processes that descend from the one at `ancestor`.
std::vector<size_t> descendants_in(const std::vector<RankProcess>& processes, size_t ancestor);

}  // namespace hvdrun::agent
