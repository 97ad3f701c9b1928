#pragma once

#include <optional>
#include <vector>

#include "base/net.h"
#include "launcher/protocol/port_range.h"

namespace hvdrun::agent {

/// Listens on every address of both families, without blocking. Throws Error if no port is free.
net::Listener listen_anywhere(std::optional<protocol::PortRange> range);

/// One for the store of torch.distributed, and one for JAX's coordinator.
inline constexpr size_t kPortsForRanks = 2;

/// Up to `count` ports for a rank to listen on later. They are picked at random, so that jobs that
/// start together differ, and where nothing else is likely to take them meanwhile.
std::vector<uint16_t> find_free_ports(size_t count, std::optional<protocol::PortRange> range);

protocol::PortCounts count_free_ports(protocol::PortRange range);

}  // namespace hvdrun::agent
