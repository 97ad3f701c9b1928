#pragma once

#include <optional>
#include <string>

/// Reads the environment variables through which starters give a process its rank. An invalid value
/// throws InputError.
namespace hvdrun::runtime {

/// The rank and size that an MPI process manager has given this process. The MPI library must
/// report the same.
struct MpiPlace {
  std::string variable;  ///< The name of the variable that holds the rank.
  int rank = 0;
  std::optional<int> size;  ///< Not every process manager sets the size.
  /// Whether the variable is one of PMI's or PMIx's, which srun sets too.
  bool generic = false;
};

std::optional<MpiPlace> find_mpi_place();

/// The error message for a rank whose MPI failed to start. It explains why MPI was needed, because
/// the user may never have asked for MPI.
std::string explain_need_for_mpi(const MpiPlace& place, const std::string& cause);

/// Throws InputError unless the MPI library's rank and size show that it has joined the process
/// manager's job. A library that cannot reach the process manager makes each process rank 0 of 1.
void require_mpi_agrees(const MpiPlace& place, int mpi_rank, int mpi_size);

/// Call before running as a job with one rank. Throws InputError if any variable indicates that the
/// process is one of several ranks.
void require_no_other_ranks();

/// If this variable is 1, the process runs as a job with one rank, whatever the other variables
/// say.
inline constexpr char kAloneVariable[] = "HVDRUN_ALONE";

}  // namespace hvdrun::runtime
