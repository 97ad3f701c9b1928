#pragma once

#include <sys/types.h>

#include <string>

#include "base/fd.h"

/// Between an agent and a parent that carries its stream over the network.
namespace hvdrun::protocol {

/// Starts an agent, or a shell that becomes one, in a session of its own and with `stream` as its
/// stdin and stdout. The caller waits for it. Throws Error.
pid_t start_on_stream(const std::string& program, Fd stream);

/// Passes on a SIGTERM, SIGUSR1 or SIGUSR2 that the parent got. A scheduler may signal only the
/// process that it started, or every process of the job. The agent must know which, so this sends
/// relay_signal_number() with `signal` as its value, which cannot merge with the original.
void relay_signal(pid_t agent, int signal);
int relay_signal_number();

}  // namespace hvdrun::protocol
