#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// The format of /proc/net/tcp and /proc/net/tcp6.
namespace hvdrun::agent {

struct TcpEndpoint {
  std::string_view text;  ///< "ADDRESS:PORT", in hexadecimal.

  /// An IPv4 address that is mapped into IPv6 reads as IPv4.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;
};

struct TcpSocket {
  TcpEndpoint local;
  TcpEndpoint remote;
  uint64_t state = 0;  ///< As in netinet/tcp.h.
  /// How many of each have gone unanswered in a row.
  uint64_t retransmissions = 0;
  uint64_t probes = 0;
  uint64_t inode = 0;
};

/// The endpoints point into `table`.
std::vector<TcpSocket> parse_tcp_table(std::string_view table);

}  // namespace hvdrun::agent
