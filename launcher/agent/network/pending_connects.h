#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace hvdrun::agent {

/// A TCP socket whose connect has had no answer yet.
struct PendingConnect {
  std::string address;  ///< An IPv4-mapped IPv6 address is given as IPv4.
  int port = 0;
  ino_t inode = 0;
};

/// Lists the pending connects of every process in this network namespace.
std::vector<PendingConnect> list_pending_connects();

/// Names the descendant of this process that holds the socket, as "python (pid 7)". Empty if none.
std::string descendant_with_socket(ino_t inode);

}  // namespace hvdrun::agent
