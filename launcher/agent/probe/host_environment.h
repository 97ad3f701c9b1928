#pragma once

#include <string>

#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// What every process of the job on this host starts from.
struct HostEnvironment {
  protocol::Environment variables;
  /// Where ranks run if the folder that was asked for is missing.
  std::string fallback_directory;
  /// See HostReport::environment_note.
  std::string note;
  /// The launcher's limits, as far as they apply on this host.
  protocol::Limits limits;
};

/// Puts the launcher's layers over this host's own variables, and gives this process, and so its
/// children, the launcher's umask and limits.
HostEnvironment enter_host_environment(const protocol::Setup& setup);

/// The variables of a process, but for those that only the running agent knows.
protocol::Environment process_variables(const HostEnvironment& host,
                                        const protocol::Spawn& request);

}  // namespace hvdrun::agent
