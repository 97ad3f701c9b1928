#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/wire.h"
#include "launcher/protocol/mpi_flavor.h"

namespace hvdrun::mpi {

/// What mpirun gave to a slot, for the rank that takes its place.
struct Handover {
  Flavor flavor = Flavor::kOpenMpi;
  protocol::Environment variables;
  std::vector<int> cpus;  ///< Empty unless mpirun bound the slot.
  /// The variables that hold a descriptor's number, such as PMI_FD.
  std::vector<std::string> descriptor_names;
  HVDRUN_WIRE_FIELDS(flavor, variables, cpus, descriptor_names)
};

/// Waits up to `seconds` for a slot. The descriptors that come with it are open across exec, and
/// their variables hold the new numbers. So is the rank's lifeline. Throws Error.
Handover receive_handover(const std::string& folder, int rank, int seconds);

/// Waits up to `seconds` for the rank to listen, and then for it to end. Throws Error.
void hand_over_and_wait(const std::string& folder, int rank, const Handover& handover, int seconds);

}  // namespace hvdrun::mpi
