#pragma once

#include "runtime/network/mpi/shim/mpi_calls.h"

namespace hvdrun::runtime {

/// Loads this host's MPI library, and the shim that was compiled for that library's ABI. Both stay
/// loaded. If either is missing, throws Error with the remedy.
const MpiCalls& load_mpi();

/// Whether this installation has a shim for any MPI. Loads nothing.
bool has_mpi_shim();

}  // namespace hvdrun::runtime
