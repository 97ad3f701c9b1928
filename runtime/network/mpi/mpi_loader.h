#pragma once

#include "runtime/network/mpi/shim/mpi_calls.h"

namespace hvdrun::runtime {

/// Loads this host's MPI library, and the shim that was compiled for its kind. Both stay loaded.
/// Throws Error, with the remedy, if either is missing.
const MpiCalls& load_mpi();

/// Whether this installation has a shim for any MPI. Loads nothing.
bool has_mpi_shim();

}  // namespace hvdrun::runtime
