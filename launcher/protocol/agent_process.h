#pragma once

#include <sys/types.h>

#include <string>

#include "base/fd.h"

/// For a process that starts an agent as its child and relays the agent's stream over the network.
namespace hvdrun::protocol {

/// Starts `program`, an agent or a shell that will exec an agent, in a new session and with
/// `stream` as its stdin and stdout. The caller must reap the child. Throws Error.
pid_t start_on_stream(const std::string& program, Fd stream);

/// Forwards a SIGTERM, SIGUSR1 or SIGUSR2 that the parent got. A scheduler may signal only the
/// process that it started, or every process of the job, and the agent must know which. So this
/// queues the real-time signal relay_signal_number(), with `signal` as its value, which the kernel
/// cannot merge with a direct signal.
void relay_signal(pid_t agent, int signal);
int relay_signal_number();

}  // namespace hvdrun::protocol
