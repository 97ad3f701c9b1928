#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/wire.h"
#include "launcher/protocol/mpi_flavor.h"

/// The agent's subcommands for --mpi. Ranks are the agent's children as in any job, so output,
/// signals and failures need nothing special. mpirun starts a stand-in for each, its slot:
///
///     agent ─┬─ mpi-host: mpirun ─┬─ mpi-rsh ··· rendezvous ··· another host's mpi-host: daemon
///            │                    └─ mpi-slot
///            │                          ↓ MPI's variables, descriptors and binding
///            └──────────────────────── mpi-rank: the program
namespace hvdrun::mpi {

/// Runs the subcommand that argv[1], or the name of a link in argv[0], stands for. Nothing if
/// there is none.
std::optional<int> run_command(int argc, char** argv);

int run_host();
int run_remote_shell(const std::vector<std::string>& arguments);
int run_slot();
int run_rank(const std::vector<std::string>& command);

/// How a host's daemon was started, so that a slot can tell what MPI has added since.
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
