#pragma once

#include <functional>
#include <memory>

#include "runtime/bootstrap/starter.h"
#include "runtime/network/mpi/mpi_watch.h"
#include "runtime/ops/failure.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Returns an MpiWatch that applies the stall check to MPI's blocking calls. `report` receives the
/// failure of a call that all launched ranks make, because no job exists during such a call.
std::unique_ptr<MpiWatch> make_mpi_watch(const Settings& settings, const Starter& starter,
                                         std::function<void(const Failure&)> report);

}  // namespace hvdrun::runtime
