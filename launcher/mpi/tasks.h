#pragma once

#include <vector>

#include "launcher/job/rank_setup.h"
#include "launcher/job/start_method.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::mpi {

/// Returns kGloo or kMpi, never kAuto. If MPI is needed, throws StartFailure if a host lacks
/// mpirun, and InputError if the hosts are connected only by IPv6.
launcher::Controller choose_controller(const launcher::JobSpec& spec,
                                       const launcher::Layout& layout);

/// Makes the ranks in `tasks` start as MPI processes, and adds a helper for each host. No I/O.
const launcher::StartMethod& start_through_mpirun(const launcher::JobSpec& spec,
                                                  const launcher::Layout& layout,
                                                  std::vector<launcher::SpawnTask>& tasks);

}  // namespace hvdrun::mpi
