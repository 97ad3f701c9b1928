#pragma once

#include <vector>

/// Process-wide setup and cleanup for the launcher.
namespace hvdrun::launcher {

std::vector<int> handled_signals();

/// Sets up the standard streams, signal dispositions and malloc, and forks if this is PID 1. Call
/// it before any thread starts.
void prepare_process();

/// Waits briefly to reap local agents and ssh programs, which exit just after their streams end.
/// Where PID 1 reaps nothing, as in many containers, they would otherwise stay as zombies.
void collect_children();

}  // namespace hvdrun::launcher
