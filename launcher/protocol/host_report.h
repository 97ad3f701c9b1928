#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/wire.h"
#include "device_probe/host_report.h"
#include "device_probe/interfaces.h"
#include "launcher/protocol/port_range.h"

namespace hvdrun::protocol {

/// What an agent finds on its host, under the environment that ranks will have.
struct HostReport {
  std::string identity;  ///< Equal for two names of one machine.
  std::string hostname;
  device_probe::HostReport devices;
  /// The usable CPUs, grouped by core, with the cores of one socket together.
  std::vector<std::vector<int>> cores;
  std::vector<device_probe::Interface> interfaces;
  /// The configuration file of NCCL or RCCL that sets NCCL_SOCKET_IFNAME; empty if none does.
  std::string nccl_interface_file;
  /// Ports for torch.distributed's store and JAX's coordinator. Fewer than two if the range has too
  /// few free ports.
  std::vector<uint16_t> free_ports;
  PortCounts port_counts;  ///< Of --port-range, if it was given.

  /// Where ranks will run: the folder that was asked for, or another if `directory_error` is set.
  std::string directory;
  std::string directory_error;
  /// If `directory_error` is set, the names in `directory` that do not start with a dot.
  std::vector<std::string> directory_entries;
  std::vector<std::string> limit_shortfalls;  ///< See limits.h.
  /// The path of the job's program on the host. If the program cannot be run, the reason and the
  /// exit status (126 or 127) are set.
  std::string program_path;
  std::string program_error;
  int program_status = 0;
  /// The fingerprint of each of Setup::scripts. See sync/fingerprint.h.
  std::vector<std::string> scripts;
  /// The copy that --sync has made on the host; empty if the host runs in the folder itself.
  std::string sync_copy;
  /// The versions of Python and its frameworks, by name. Filled only with Setup::probe_libraries.
  std::map<std::string, std::string> versions;

  std::string mpirun;  ///< Empty if there is none.
  bool mpi_only_horovod = false;

  /// Why ranks lack the variables of their container, if they do.
  std::string environment_note;
  /// How many processes of an earlier launcher were ended.
  int leftovers = 0;

  std::string agent_path;
  /// A folder private to the job, created on request (Spawn::needs_scratch) and removed at the end.
  std::string scratch_directory;

  HVDRUN_WIRE_FIELDS(identity, hostname, devices, cores, interfaces, nccl_interface_file,
                     free_ports, port_counts, directory, directory_error, directory_entries,
                     limit_shortfalls, program_path, program_error, program_status,
                     environment_note, leftovers, mpirun, mpi_only_horovod, agent_path,
                     scratch_directory, scripts, sync_copy, versions)
};

}  // namespace hvdrun::protocol
