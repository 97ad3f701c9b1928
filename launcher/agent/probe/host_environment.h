#pragma once

#include <string>

#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// What every process of the job on this host starts from.
struct HostEnvironment {
  protocol::Environment variables;
  /// Where ranks run if the folder that was asked for is missing.
  std::string fallback_directory;
  /// See HostReport::environment_note.
  std::string note;
};

/// The launcher's layers over this host's own variables.
HostEnvironment host_environment(const protocol::EnvironmentLayers& layers);

}  // namespace hvdrun::agent
