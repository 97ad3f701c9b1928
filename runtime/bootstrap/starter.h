#pragma once

#include <optional>
#include <string>

#include "runtime/bootstrap/rank_variables.h"
#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// The program that started this process (hvdrun, horovodrun, torchrun, mpirun or srun), and the
/// placement that it gave the process through environment variables.
struct Starter {
  enum class Kind { kAlone, kRendezvous, kMpi, kDirect };

  Kind kind = Kind::kAlone;
  int rank = 0;  ///< With kMpi, the rank and size are filled in later from MPI.
  int size = 1;
  std::optional<Position> position;  ///< Set only if the starter assigned local and cross ranks.
  bool one_host = false;             ///< The starter says that all ranks run on this host.
  bool data_through_mpi = false;
  /// The worker number in an elastic job, where the launcher assigns the ranks at each init.
  std::optional<int> worker;

  std::string host;  ///< The host of the rendezvous store, or of rank 0 with kDirect.
  int port = 0;
  /// With kDirect, a tag that the ranks of one job share and no other job has.
  std::string job_tag;

  std::optional<MpiPlace> mpi_place;  ///< Set with kMpi.

  /// Checks for hvdrun or horovodrun, then torchrun, then an MPI process manager, then srun, so
  /// that the innermost of nested starters wins. Throws InputError for invalid variables, and for a
  /// rank that has no way to find the others.
  static Starter from_environment();

  /// Whether hvdrun started this process. Horovod's launcher sets the same variables, except for
  /// the job id.
  [[nodiscard]] bool is_hvdrun() const;
};

/// The first name in a Slurm node list such as "gpu[01-03,07],login1".
std::string first_slurm_node(std::string_view list);

}  // namespace hvdrun::runtime
