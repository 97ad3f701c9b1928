#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

/// A lifeline ties a rank to its slot, the process that mpirun started in the rank's place. It is a
/// named pipe in the job's scratch folder, which the slot holds open for writing. If mpirun kills
/// the slot, as MPI_Abort relies on, the rank's process group ends with SIGIO.
namespace hvdrun::mpi {

/// For the rank. The descriptor stays open across exec. Throws Error.
void attach_lifeline(const std::string& folder, int rank);
/// For the slot, once the rank has attached. The result polls as an error when the rank has ended.
Fd hold_lifeline(const std::string& folder, int rank);

/// For the agent, once a rank has failed. From then on a slot outlasts its rank, so that mpirun
/// leaves the other ranks to the launcher.
void keep_slots(const std::string& folder);
bool slots_are_kept(const std::string& folder);

/// The same, once the job is being stopped. Besides, while the result is open, the loss of mpirun
/// or of a daemon no longer ends this host's ranks, which may be saving.
std::vector<Fd> shield_ranks(const std::string& folder);

}  // namespace hvdrun::mpi
