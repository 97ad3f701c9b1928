#pragma once

#include <optional>
#include <string>

#include "runtime/bootstrap/rank_variables.h"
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

  std::optional<MpiPlace> mpi_place;  ///< with kMpi

  /// hvdrun or horovodrun, else torchrun, else an MPI process manager, else srun: the innermost
  /// starter comes first. Throws InputError, also for a rank that has no way to find the others.
  static Starter from_environment();

  /// Whether hvdrun started this process. Horovod's launcher has the same variables but for one.
  [[nodiscard]] bool is_hvdrun() const;
};

/// The first name in a Slurm node list such as "gpu[01-03,07],login1".
std::string first_slurm_node(std::string_view list);

}  // namespace hvdrun::runtime
