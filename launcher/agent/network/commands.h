#pragma once

#include <optional>

namespace hvdrun::transport {

/// Runs a subcommand that connects the agent to a launcher over TCP instead of stdin and stdout,
/// and returns its exit status. Returns nullopt if argv[1] is neither of these:
///
///     dial-back MARK PORT FINGERPRINT ADDRESS...
///         Prints MARK, "key " and its own fingerprint, and connects to the launcher at one of
///         its numeric addresses.
///     listen [--port PORT] [--key FILE]
///         Meant as a container's command. Serves launchers that hold the same key, until SIGTERM.
std::optional<int> run_agent_command(int argc, char** argv);

}  // namespace hvdrun::transport
