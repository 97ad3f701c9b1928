#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "device_probe/host_report.h"
#include "device_probe/system_files.h"

namespace hvdrun::device_probe {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

/// The real files, or the copy under HVDRUN_PROBE_ROOT if `environment` has that variable.
SystemFiles system_files_for(const Environment& environment);

struct ProbeOptions {
  /// The whole environment that ranks will have. The probe obeys its visibility masks and its
  /// LD_LIBRARY_PATH. If it has HVDRUN_PROBE_TIMEOUT, in seconds, that replaces `timeout`.
  Environment environment;
  Duration timeout = std::chrono::seconds(30);
  /// Also try NCCL, RCCL, MPI and the compilers of GPU kernels, which can take seconds.
  bool libraries = false;
  /// The Python interpreter whose installed packages are searched for those libraries. May be
  /// empty.
  std::string python;
};

/// Probes this host. Each driver that may have a GPU here is loaded in its own child process, and
/// the children run in parallel. A child that hangs or crashes adds a line to `problems`. Blocks
/// until all children have ended or timed out. Any thread may call it.
///
/// The children run this same program, whose main() must begin with run_probe_child().
HostReport probe_host(const ProbeOptions& options);

/// In a child of probe_host(), runs that child's probe and exits. Otherwise returns at once.
void run_probe_child(int argc, char** argv);

}  // namespace hvdrun::device_probe
