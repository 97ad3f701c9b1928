#pragma once

#include <string_view>

#include "launcher/protocol/tls_identity.h"

/// The identity of an agent that PBS's task manager starts. Such a task's output does not come back
/// to the launcher, so the agent cannot announce a key of its own. Instead both sides derive the
/// key from a public nonce and PBS_JOBCOOKIE, the secret with which PBS itself admits a job's
/// processes.
namespace hvdrun::transport {

/// Carries the nonce to the agent.
inline constexpr char kTaskNonceVariable[] = "HVDRUN_TASK_NONCE";

/// Throws Error if this process has no PBS_JOBCOOKIE.
TlsIdentity task_identity(std::string_view nonce);

/// For an agent that dials back: its task_identity() if it was given a nonce, or else a new one.
/// The nonce is removed from the environment, so that no rank inherits it.
TlsIdentity take_agent_identity();

}  // namespace hvdrun::transport
