#pragma once

#include <string_view>

#include "launcher/protocol/tls_identity.h"

/// The TLS identity of an agent that PBS's task manager starts. Such a task's output does not come
/// back to the launcher, so the agent cannot announce a key of its own. Instead both sides derive
/// the key from a public nonce and PBS_JOBCOOKIE, the secret with which PBS authenticates a job's
/// processes.
namespace hvdrun::transport {

/// Carries the nonce to the agent.
inline constexpr char kTaskNonceVariable[] = "HVDRUN_TASK_NONCE";

/// Throws Error if this process has no PBS_JOBCOOKIE.
TlsIdentity task_identity(std::string_view nonce);

/// Returns the identity for an agent that dials back: task_identity() if the agent was given a
/// nonce, or else a new random identity. The nonce is removed from the environment, so that no rank
/// inherits it.
TlsIdentity take_agent_identity();

}  // namespace hvdrun::transport
