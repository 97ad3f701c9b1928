#pragma once

#include "launcher/agent/probe/host_environment.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Looks at this host as a rank would see it. It blocks and changes the current directory, so it
/// is for a child process: see Probe.
protocol::HostReport inspect_host(const protocol::Setup& setup, const HostEnvironment& host);

}  // namespace hvdrun::agent
