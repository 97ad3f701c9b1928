#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/wire.h"
#include "launcher/protocol/mpi_flavor.h"

/// The agent's subcommands for --mpi. Ranks are the agent's children as in any job, so output,
/// signals and failures need nothing special. For each rank, mpirun starts only a stand-in process,
/// mpi-slot:
///
///     agent ─┬─ mpi-host: mpirun ─┬─ mpi-rsh ··· rendezvous ··· another host's mpi-host: daemon
///            │                    └─ mpi-slot
///            │                          ↓ MPI's variables, descriptors and binding
///            └──────────────────────── mpi-rank: the program
namespace hvdrun::mpi {

/// Runs the subcommand named by argv[1], or by the symbolic link in argv[0], and returns its exit
/// status. Returns nullopt if neither names a subcommand.
std::optional<int> run_command(int argc, char** argv);

int run_host();
int run_remote_shell(const std::vector<std::string>& arguments);
int run_slot();
int run_rank(const std::vector<std::string>& command);

/// The environment and CPU affinity with which a host's MPI daemon was started. mpi-slot compares
/// its own with these to find what MPI has added.
struct Baseline {
  Flavor flavor = Flavor::kOpenMpi;
  std::vector<uint64_t> variables;  ///< Hashes, since values may be secret.
  std::vector<int> cpus;
  HVDRUN_WIRE_FIELDS(flavor, variables, cpus)

  static void save(const std::string& folder, Flavor flavor, const protocol::Environment& of);
  static Baseline load(const std::string& folder);
};

[[noreturn]] void exec(const std::string& path, const std::vector<std::string>& argv,
                       const protocol::Environment& environment);

}  // namespace hvdrun::mpi
