#pragma once

#include "runtime/bootstrap/starter.h"

/// Decides which process is the rank, among all processes that inherit a rank's variables. The rank
/// is the first process that loads this library. So the child of a wrapper such as a shell can be
/// the rank, but the child of a rank cannot.
namespace hvdrun::runtime {

/// Records in the environment that this process is the rank, unless the process has inherited such
/// a mark for the same rank. Call this when the library is loaded, because the program may start a
/// child before init. Never throws.
void mark_rank_process();

/// Throws InputError if this process is a descendant of the rank, or if another running process has
/// called init as the same rank. Calls must not overlap.
void claim_rank(const Starter& starter);

}  // namespace hvdrun::runtime
