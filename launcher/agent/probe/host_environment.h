#pragma once

#include <string>

#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// The base environment of every process of the job on this host.
struct HostEnvironment {
  protocol::Environment variables;
  /// Where ranks run if the folder that was asked for is missing.
  std::string fallback_directory;
  /// See HostReport::environment_note.
  std::string note;
  /// The launcher's limits, as far as they apply on this host.
  protocol::Limits limits;
};

/// Merges Setup::environment with this host's own variables. Also applies the launcher's umask and
/// limits to this process, so that its children inherit them.
HostEnvironment enter_host_environment(const protocol::Setup& setup);

/// Returns the variables for the process that `request` starts, except those that Agent adds
/// afterwards, such as the rendezvous port.
protocol::Environment process_variables(const HostEnvironment& host,
                                        const protocol::Spawn& request);

}  // namespace hvdrun::agent
