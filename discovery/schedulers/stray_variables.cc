#include "discovery/schedulers/stray_variables.h"

#include "base/error.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::discovery {
namespace {

/// SLURM_CONF is a setting of the site, which a job may need in order to call Slurm.
bool describes_slurm_job(const std::string& name) {
  return (name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF")) ||
         name.starts_with("SLURMD_");
}

bool describes_launcher_pod(const std::string& name, const std::string& value) {
  const bool names_starter =
      name == "OMPI_MCA_plm_rsh_agent" || name == "I_MPI_HYDRA_BOOTSTRAP_EXEC";
  return name == "K_MPI_JOB_ROLE" || (names_starter && value.ends_with("kubexec.sh"));
}

}  // namespace

std::vector<std::string> stray_variables(const Environment& environment) try {
  const std::optional<Allocation> batch = find_batch_allocation(environment);
  if (!batch || has_pod_hostfile(environment)) return {};
  const Scheduler scheduler = batch->scheduler;
  std::vector<std::string> names;
  for (const auto& [name, value] : environment) {
    // PBS sets OMP_NUM_THREADS and NCPUS to the CPUs of a whole chunk, which a host's ranks share.
    const bool is_pbs_default = scheduler == Scheduler::kPbs && name == "OMP_NUM_THREADS" &&
                                value == value_of(environment, "NCPUS");
    if (is_pbs_default || describes_launcher_pod(name, value) ||
        (scheduler != Scheduler::kSlurm && describes_slurm_job(name))) {
      names.push_back(name);
    }
  }
  return names;
} catch (const InputError&) {
  // The error is reported when the hosts are chosen, unless -H or --hostfile gives them.
  return {};
}

}  // namespace hvdrun::discovery
