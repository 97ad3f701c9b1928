#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// The format of /proc/net/tcp and /proc/net/tcp6.
namespace hvdrun::agent {

struct TcpEndpoint {
  std::string_view text;  ///< "ADDRESS:PORT", in hexadecimal.

  /// An IPv4-mapped IPv6 address is returned as IPv4.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;
};

struct TcpSocket {
  TcpEndpoint local;
  TcpEndpoint remote;
  uint64_t state = 0;  ///< As in netinet/tcp.h.
  /// Consecutive unacknowledged retransmissions and probes.
  uint64_t retransmissions = 0;
  uint64_t probes = 0;
  uint64_t inode = 0;
};

/// The endpoints are views into `table`, which must outlive the result.
std::vector<TcpSocket> parse_tcp_table(std::string_view table);

}  // namespace hvdrun::agent
