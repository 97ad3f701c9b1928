#pragma once

#include <vector>

/// The launcher as a process.
namespace hvdrun::launcher {

std::vector<int> handled_signals();

/// Call it before any thread starts.
void prepare_process();

/// Local agents and ssh programs exit just after their streams end. Where PID 1 reaps nothing, as
/// in many containers, they would otherwise stay as zombies.
void collect_children();

}  // namespace hvdrun::launcher
