#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "launcher/protocol/environment.h"

/// What the agent does when its host is a container.
namespace hvdrun::agent {

struct Container {
  protocol::Environment variables;
  std::string directory;
};

/// Returns the variables and working directory that the container was started with, which sshd does
/// not pass to its sessions. They are read from sshd's parent or from process 1. Returns nullopt if
/// sshd is process 1, since sshd overwrites its own environment.
std::optional<Container> find_container();

/// Kills the processes that a launcher other than `launcher_id` started, along with their agent,
/// and waits briefly for them to exit. Ranks whose agent is still running first get `grace` to
/// stop. Returns how many processes were found.
int end_leftovers(const std::string& launcher_id, Duration grace);

}  // namespace hvdrun::agent
