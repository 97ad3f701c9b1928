#pragma once

#include <string>

#include "launcher/protocol/environment.h"

/// Finds what is installed on this host by reading files, without running anything. `program` is
/// the path of the job's program, and `environment` is the job's environment.
namespace hvdrun::mpi {

/// Returns `program` if it is a Python interpreter, else the Python on its #! line, else `python`
/// or `python3` from the PATH. Empty if there is none.
std::string find_python(const std::string& program, const protocol::Environment& environment);

/// Returns HVDRUN_MPIRUN if set; else the mpirun beside `program`, if that folder is not on the
/// PATH; else mpirun or mpiexec from the PATH. Empty if there is none.
std::string find_mpirun(const std::string& program, const protocol::Environment& environment);

/// Returns the path of the MPI library installed with `mpirun`, or an empty string if the system's
/// loader should find the library.
std::string find_library(const std::string& mpirun);

/// Whether the job's Python would import a Horovod that was built without Gloo.
bool has_mpi_only_horovod(const std::string& program, const protocol::Environment& environment);

}  // namespace hvdrun::mpi
