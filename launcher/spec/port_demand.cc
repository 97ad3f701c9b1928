#include "launcher/spec/port_demand.h"

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::launcher {
namespace {

/// The ports that a host needs besides those of its ranks: MASTER_PORT and JAX's coordinator, MPI's
/// daemon, or the port at which the agent of an elastic job answers new hosts.
constexpr int kPortsPerHost = 2;

}  // namespace

void require_enough_ports(const JobSpec& spec, size_t host_count, const std::string& host,
                          int ranks, const protocol::HostReport& report) {
  if (!spec.network.ports || ranks == 0 || (host_count == 1 && !spec.elastic)) return;
  const auto [low, high] = *spec.network.ports;
  const bool uses_mpi = spec.controller == Controller::kMpi ||
                        (spec.controller == Controller::kAuto && report.mpi_only_horovod);
  // MPI holds a port for the whole job, so the runtime's own connections need a second one.
  const int needed = (uses_mpi ? 2 : 1) * ranks + kPortsPerHost;
  const std::string demand = sformat("{} needs {} for {}", host, needed, count_of(ranks, "rank"));
  if (high - low + 1 < needed) {
    throw InputError(
        sformat("--port-range {}-{} has {}, but {}\n"
                "  Allow {} for each rank of a host, and {} more.",
                low, high, count_of(high - low + 1, "port"), demand,
                uses_mpi ? "two ports" : "one port", kPortsPerHost));
  }
  const int free = uses_mpi ? report.port_counts.unused : report.port_counts.reusable;
  if (free < std::min(needed, protocol::PortCounts::kMost)) {
    throw StartFailure(
        kHostFailureStatus,
        sformat("--port-range {}-{} has {} left, but {}\n"
                "  See what holds them with `ss -tanp`. MPI's stay taken for a minute after a job.",
                low, high, count_of(free, "port"), demand));
  }
}

}  // namespace hvdrun::launcher
