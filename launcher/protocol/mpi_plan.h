#pragma once

#include <string>
#include <vector>

#include "base/wire.h"
#include "launcher/protocol/mpi_flavor.h"

namespace hvdrun::mpi {

/// The variable that carries an encoded HostPlan to one host's helper and ranks.
constexpr const char* kPlanVariable = "HVDRUN_MPI_PLAN";
/// The name in `ps` of a rank that mpirun has yet to start.
constexpr const char* kWaitingRankName = "awaits-mpirun";

/// One host's part in an MPI job.
struct HostPlan {
  std::string folder;  ///< The job's scratch folder.
  std::string program;
  Network network;
  int first_rank = 0;
  int slots = 0;
  int start_seconds = 0;
  double grace_seconds = 0;

  // Only for the helper of the first host, which runs mpirun.
  std::vector<HostSlots> hosts;
  std::vector<std::string> binding_args;
  std::vector<std::string> user_args;

  HVDRUN_WIRE_FIELDS(folder, program, network, first_rank, slots, start_seconds, grace_seconds,
                     hosts, binding_args, user_args)
};

/// Encodes the plan as text that is safe in an environment variable.
std::string to_text(const HostPlan& plan);
/// Throws Error unless `environment` has a plan.
HostPlan plan_in(const protocol::Environment& environment);

}  // namespace hvdrun::mpi
