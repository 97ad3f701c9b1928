#pragma once

#include <vector>

#include "launcher/agent/inspection/process_figures.h"

namespace hvdrun::agent {

/// Evidence that a process is the rank's program, as reported by its hook in this inspection or an
/// earlier one. Later values are stronger. See HookStacks.
enum class Evidence { kNone, kHasFramework, kDistributed };

struct RankProcess {
  ProcessFigures figures;
  Evidence evidence = Evidence::kNone;
  /// The process's main thread is inside Python's subprocess module.
  bool in_subprocess_call = false;
};

/// Returns the index of the rank's main program, as opposed to the wrappers that started it and the
/// children that it started. `processes` must not be empty, and must list parents first.
size_t choose_program(const std::vector<RankProcess>& processes);

/// Returns the indices of the descendants of `processes[ancestor]`.
std::vector<size_t> descendants_in(const std::vector<RankProcess>& processes, size_t ancestor);

}  // namespace hvdrun::agent
