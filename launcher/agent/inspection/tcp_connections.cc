#include "launcher/agent/inspection/tcp_connections.h"

#include <netinet/tcp.h>

#include <cstdint>

#include "base/format.h"
#include "launcher/agent/network/tcp_table.h"

namespace hvdrun::agent {
namespace {

// One lost packet is nothing unusual.
constexpr uint32_t kLeastUnanswered = 2;

}  // namespace

TcpConnections read_tcp_connections(const device_probe::SystemFiles& process) {
  std::set<std::string> open_files;
  for (const std::string& descriptor : process.list("/fd")) {
    open_files.insert(process.link_name("/fd/" + descriptor));
  }
  TcpConnections connections;
  for (const char* const path : {"/net/tcp", "/net/tcp6"}) {
    const std::string table = process.text(path);
    for (const TcpSocket& socket : parse_tcp_table(table)) {
      if (socket.state == TCP_LISTEN ||
          !open_files.contains(sformat("socket:[{}]", socket.inode))) {
        continue;
      }
      connections.local_addresses.insert(socket.local.address());
      if (socket.retransmissions >= kLeastUnanswered || socket.probes >= kLeastUnanswered) {
        connections.silent_peers.insert(socket.remote.address());
      }
    }
  }
  return connections;
}

}  // namespace hvdrun::agent
