#pragma once

#include <optional>
#include <vector>

#include "base/net.h"
#include "launcher/protocol/port_range.h"

namespace hvdrun::agent {

/// Opens a non-blocking listener on all IPv4 and IPv6 addresses. Throws Error if no port is free.
net::Listener listen_anywhere(std::optional<protocol::PortRange> range);

/// One port for the store of torch.distributed, and one for JAX's coordinator.
inline constexpr size_t kPortsForRanks = 2;

/// Returns up to `count` free ports for a rank to listen on later. The ports are not reserved, so
/// they come from a range that other listeners are unlikely to use meanwhile. They are picked at
/// random, so that jobs that start together get different ports.
std::vector<uint16_t> find_free_ports(size_t count, std::optional<protocol::PortRange> range);

protocol::PortCounts count_free_ports(protocol::PortRange range);

}  // namespace hvdrun::agent
