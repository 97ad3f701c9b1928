#include "discovery/schedulers/mpijob.h"

namespace hvdrun::discovery {

bool is_mpijob_launcher(const Environment& environment) {
  const bool is_v2beta1 = value_of(environment, "K_MPI_JOB_ROLE") == "launcher";
  const bool is_v1 = value_of(environment, "OMPI_MCA_plm_rsh_agent").ends_with("kubexec.sh");
  // Trainer names no role, but always mounts the hostfile here. Another path is the user's own
  // setting in some other pod, such as a notebook or a node of a Slurm that runs on Kubernetes.
  const bool is_trainjob =
      environment.contains("KUBERNETES_SERVICE_HOST") &&
      value_of(environment, "OMPI_MCA_orte_default_hostfile") == "/etc/mpi/hostfile";
  return is_v2beta1 || is_v1 || is_trainjob;
}

}  // namespace hvdrun::discovery
