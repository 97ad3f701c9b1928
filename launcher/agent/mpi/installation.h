#pragma once

#include <string>

#include "launcher/protocol/environment.h"

/// What is installed on this host, told from files alone. `program` is the path of the job's
/// program, and `environment` is the job's.
namespace hvdrun::mpi {

/// The program if it is a Python, else its #! interpreter, else what a shell script would call.
/// Empty if there is none.
std::string find_python(const std::string& program, const protocol::Environment& environment);

/// HVDRUN_MPIRUN if set; else the one beside a program from an environment that is not on the
/// PATH; else the PATH's. Empty if there is none.
std::string find_mpirun(const std::string& program, const protocol::Environment& environment);

/// The MPI library installed with `mpirun`; empty if that is left to the system's loader.
std::string find_library(const std::string& mpirun);

/// Whether the job's Python would import a Horovod that was built without Gloo.
bool has_mpi_only_horovod(const std::string& program, const protocol::Environment& environment);

}  // namespace hvdrun::mpi
