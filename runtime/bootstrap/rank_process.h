#pragma once

#include "runtime/bootstrap/starter.h"

/// Decides which process is the rank, among all that inherit a rank's variables. It is the first
/// that loads this library, so a wrapper such as a shell passes the rank on, and a rank does not.
namespace hvdrun::runtime {

/// Marks this process in its environment as the rank, unless it has inherited a mark for the same
/// rank. Call it when the library is loaded, since a child may start before init. Never throws.
void mark_rank_process();

/// Throws InputError if this process descends from the rank, or if another that is still running
/// has called init as the same rank. Calls must not overlap.
void claim_rank(const Starter& starter);

}  // namespace hvdrun::runtime
