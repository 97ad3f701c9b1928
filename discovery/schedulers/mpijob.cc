#include "discovery/schedulers/mpijob.h"

namespace hvdrun::discovery {

bool is_mpijob_launcher(const Environment& environment) {
  return value_of(environment, "K_MPI_JOB_ROLE") == "launcher" ||
         value_of(environment, "OMPI_MCA_plm_rsh_agent").ends_with("kubexec.sh");
}

}  // namespace hvdrun::discovery
