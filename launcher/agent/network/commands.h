#pragma once

#include <optional>

namespace hvdrun::transport {

/// The agent's ways to reach a launcher other than its stdin and stdout. Nothing if argv[1] is
/// neither of these:
///
///     dial-back MARK PORT FINGERPRINT ADDRESS...
///         Prints MARK, "key " and its own fingerprint, and connects to the launcher at one of
///         its numeric addresses.
///     listen [--port PORT] [--key FILE]
///         For a container's command. Serves launchers that hold the same key, until SIGTERM.
std::optional<int> run_agent_command(int argc, char** argv);

}  // namespace hvdrun::transport
