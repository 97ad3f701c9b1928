#pragma once

#include <vector>

#include "launcher/job/rank_setup.h"
#include "launcher/job/start_method.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::mpi {

/// Gloo or MPI, never kAuto. Throws StartFailure if the hosts cannot run the one that is needed.
launcher::Controller choose_controller(const launcher::JobSpec& spec,
                                       const launcher::Layout& layout);

/// Makes the ranks in `tasks` start as MPI processes, and adds a helper for each host. No I/O.
const launcher::StartMethod& start_through_mpirun(const launcher::JobSpec& spec,
                                                  const launcher::Layout& layout,
                                                  std::vector<launcher::Task>& tasks);

}  // namespace hvdrun::mpi
