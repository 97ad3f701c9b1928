#include "discovery/schedulers/allocation.h"

#include <algorithm>
#include <exception>

#include "base/error.h"
#include "discovery/hostfile/host_name.h"
#include "discovery/schedulers/grid_engine.h"
#include "discovery/schedulers/lsf.h"
#include "discovery/schedulers/pbs.h"
#include "discovery/schedulers/slurm.h"

namespace hvdrun::discovery {
namespace {

// Slurm also sets PBS's variables where its compatibility plug-in is on, so it comes first.
constexpr std::optional<Allocation> (*kReaders[])(const Environment&) = {
    slurm_node_names, lsf_allocation, pbs_allocation, grid_engine_allocation};

std::optional<std::string> mpi_hostfile_variable(const Environment& environment) {
  return first_set(environment,
                   {"OMPI_MCA_orte_default_hostfile", "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"});
}

bool lists_this_machine(const Allocation& allocation) {
  return std::ranges::any_of(allocation.list.hosts,
                             [](const Host& host) { return names_this_machine(host.name); });
}

}  // namespace

std::optional<Allocation> find_batch_allocation(const Environment& environment) {
  // The result for the first scheduler whose variables are set. It is used if no allocation lists
  // this machine, as under salloc on a login node.
  std::optional<Allocation> first;
  std::exception_ptr first_error;
  for (const auto read : kReaders) {
    try {
      std::optional<Allocation> allocation = read(environment);
      if (allocation && lists_this_machine(*allocation)) return allocation;
      if (!first && !first_error) first = std::move(allocation);
    } catch (const InputError&) {
      if (!first && !first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
  return first;
}

// MPI manuals tell users to export the hostfile variables, so these alone do not prove that this is
// a launcher pod.
bool has_pod_hostfile(const Environment& environment) {
  return mpi_hostfile_variable(environment) && is_mpijob_launcher(environment);
}

std::optional<Allocation> find_allocation(const Environment& environment) {
  const auto hostfile = mpi_hostfile_variable(environment);
  if (!has_pod_hostfile(environment)) {
    if (auto batch = find_batch_allocation(environment)) {
      return batch->scheduler == Scheduler::kSlurm ? slurm_allocation(environment) : *batch;
    }
  }
  if (!hostfile) return std::nullopt;
  return Allocation{Scheduler::kMpiJob, hostfile_in(environment, *hostfile)};
}

}  // namespace hvdrun::discovery
