#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "launcher/protocol/environment.h"

/// The agent inside a worker's container.
namespace hvdrun::agent {

struct Container {
  protocol::Environment variables;
  std::string directory;
};

/// What the container was started with, which sshd keeps from its sessions. It is read from sshd's
/// parent or from process 1. sshd overwrites its own copy, so there is none if it is process 1.
std::optional<Container> find_container();

/// Kills the processes that were started from a launcher other than `launcher_id`, with their
/// agent, and waits a little for them to go. Returns how many there were.
/// Ranks that still have their agent get `grace` to stop first.
int end_leftovers(const std::string& launcher_id, Duration grace);

}  // namespace hvdrun::agent
