#pragma once

#include "launcher/agent/probe/host_environment.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Inspects this host under the ranks' environment. It blocks and changes the current directory, so
/// call it in a child process, as Probe does.
protocol::HostReport inspect_host(const protocol::Setup& setup, const HostEnvironment& host);

}  // namespace hvdrun::agent
