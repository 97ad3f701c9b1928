#pragma once

#include <memory>
#include <string>

#include "launcher/transport/carrier/link.h"

namespace hvdrun::transport {

/// hvdrun-agent in the folder of this program.
std::string default_agent_path();

/// Whether `host` is "localhost", this machine's host name or one of its addresses. In a launcher
/// pod the host name may have a domain too. Asks no name server.
bool is_this_machine(const std::string& host);

/// Whether a child process can replace a login, given that `destination` names this machine. False
/// if it has a port or another user, which can mean a container or a tunnel.
bool needs_no_login(const Destination& destination);

/// Starts the agent as a child process. Throws Error if it cannot.
std::unique_ptr<Link> start_local_agent(EventLoop& loop, const std::string& agent_path);

}  // namespace hvdrun::transport
