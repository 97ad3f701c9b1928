#pragma once

#include <optional>
#include <string>

#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// Who started this process, as its variables tell.
struct Starter {
  enum class Kind { kAlone, kRendezvous, kMpi, kDirect };

  Kind kind = Kind::kAlone;
  int rank = 0;  ///< with kMpi, MPI itself is asked
  int size = 1;
  std::optional<Position> position;  ///< where the starter assigned one
  bool one_host = false;             ///< The starter says that all ranks run on this host.
  bool data_through_mpi = false;
  std::optional<int> worker;  ///< in an elastic job, whose launcher gives the ranks at each init

  std::string host;  ///< of the rendezvous, or of rank 0
  int port = 0;
  std::string job_tag;  ///< kDirect: the same on all ranks of a job, and on no other

  /// hvdrun or horovodrun, else torchrun, else mpirun, else srun: the innermost starter comes
  /// first. Throws InputError.
  static Starter from_environment();
};

/// The first name in a Slurm node list such as "gpu[01-03,07],login1".
std::string first_slurm_node(std::string_view list);

}  // namespace hvdrun::runtime
