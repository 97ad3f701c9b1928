#pragma once

#include <set>
#include <string>

#include "device_probe/system_files.h"

namespace hvdrun::agent {

/// The ends of one process's TCP connections, as addresses without ports.
struct TcpConnections {
  std::set<std::string> local_addresses;
  /// Peers that have not acknowledged several retransmissions or probes in a row. A peer whose
  /// process merely does not read is not listed, since its kernel still acknowledges.
  std::set<std::string> silent_peers;
};

/// `process` is the process's folder in /proc.
TcpConnections read_tcp_connections(const device_probe::SystemFiles& process);

}  // namespace hvdrun::agent
