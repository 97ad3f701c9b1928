#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

/// A lifeline ties a rank to its stand-in (mpi-slot), the process that mpirun started in the rank's
/// place. It is a named pipe in the job's scratch folder, which the stand-in holds open for
/// writing. If mpirun kills the stand-in, as it does after MPI_Abort, SIGIO ends the rank's process
/// group.
namespace hvdrun::mpi {

/// Called by the rank. The descriptor stays open across exec. Throws Error.
void attach_lifeline(const std::string& folder, int rank);
/// Called by the stand-in after the rank has attached. poll() reports an error on the returned
/// descriptor once the rank has exited.
Fd hold_lifeline(const std::string& folder, int rank);

/// Called by the agent once a rank has failed. From then on each stand-in outlives its rank, so
/// that the launcher, and not mpirun, decides how the other ranks end.
void keep_slots(const std::string& folder);
bool slots_are_kept(const std::string& folder);

/// Called by the agent when the job is being stopped. Calls keep_slots(), and opens every lifeline.
/// While the returned descriptors are open, the loss of mpirun or a daemon does not end this host's
/// ranks, which may be saving a checkpoint.
std::vector<Fd> shield_ranks(const std::string& folder);

}  // namespace hvdrun::mpi
