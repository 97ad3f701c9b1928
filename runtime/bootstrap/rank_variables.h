#pragma once

#include <optional>
#include <string>

/// The variables in which starters give a process its rank. Reading them throws InputError.
namespace hvdrun::runtime {

/// What an MPI process manager has told this process. MPI itself must agree.
struct MpiPlace {
  std::string variable;  ///< The one that holds the rank.
  int rank = 0;
  std::optional<int> size;  ///< Not every manager gives it.
  /// Whether the variable is one of PMI's or PMIx's, which srun sets too.
  bool generic = false;
};

std::optional<MpiPlace> find_mpi_place();

/// The message for a rank whose MPI did not start, since its user may never have asked for MPI.
std::string explain_need_for_mpi(const MpiPlace& place, const std::string& cause);

/// Throws InputError unless MPI's own rank and size show that it has joined the manager's job. A
/// library that cannot talk to the manager makes each process rank 0 of 1.
void require_mpi_agrees(const MpiPlace& place, int mpi_rank, int mpi_size);

/// For a process that is about to be a job of one. Throws InputError if any variable says that it
/// is one rank of several.
void require_no_other_ranks();

/// Set to 1, it makes the process a job of one whatever the other variables say.
inline constexpr char kAloneVariable[] = "HVDRUN_ALONE";

}  // namespace hvdrun::runtime
