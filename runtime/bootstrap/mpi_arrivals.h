#pragma once

#include <functional>
#include <memory>

#include "runtime/bootstrap/starter.h"
#include "runtime/network/mpi/mpi_watch.h"
#include "runtime/ops/failure.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Watches MPI's blocking calls with the stall check. `report` gets the failure of a call that all
/// launched ranks make, since no job exists during such a call.
std::unique_ptr<MpiWatch> make_mpi_watch(const Settings& settings, const Starter& starter,
                                         std::function<void(const Failure&)> report);

}  // namespace hvdrun::runtime
