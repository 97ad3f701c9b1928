#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/wire.h"
#include "launcher/protocol/mpi_flavor.h"

namespace hvdrun::mpi {

/// What mpirun gave to a rank's stand-in (mpi-slot), which passes it on to the real rank.
struct Handover {
  Flavor flavor = Flavor::kOpenMpi;
  protocol::Environment variables;
  std::vector<int> cpus;  ///< Empty unless mpirun bound the stand-in to CPUs.
  /// The variables that hold a descriptor's number, such as PMI_FD.
  std::vector<std::string> descriptor_names;
  HVDRUN_WIRE_FIELDS(flavor, variables, cpus, descriptor_names)
};

/// Called by the rank. Attaches its lifeline, and waits up to `seconds` for the stand-in. The
/// lifeline and the received descriptors stay open across exec, and the variables in
/// `descriptor_names` hold the descriptors' new numbers. Throws Error.
Handover receive_handover(const std::string& folder, int rank, int seconds);

/// Called by the stand-in. Waits up to `seconds` for the rank to listen, sends `handover`, and then
/// waits without a limit for the rank to exit. Throws Error.
void hand_over_and_wait(const std::string& folder, int rank, const Handover& handover, int seconds);

}  // namespace hvdrun::mpi
