#include "launcher/agent/network/tcp_table.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace hvdrun::agent {
namespace {

enum Column { kLocal = 1, kRemote = 2, kState = 3, kRetransmissions = 6, kProbes = 8, kInode = 9 };

uint64_t number_in(std::string_view digits, int base) {
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

}  // namespace

// The kernel prints an address as one or four words, each in hex and in the host's byte order.
std::string TcpEndpoint::address() const {
  const std::string_view hex = text.substr(0, text.find(':'));
  in6_addr words{};
  for (size_t word = 0; word < std::min<size_t>(hex.size() / 8, 4); ++word)
    words.s6_addr32[word] = number_in(hex.substr(8 * word, 8), 16);
  const bool mapped = IN6_IS_ADDR_V4MAPPED(&words);
  char written[INET6_ADDRSTRLEN] = {};
  ::inet_ntop(hex.size() == 8 || mapped ? AF_INET : AF_INET6, &words.s6_addr32[mapped ? 3 : 0],
              written, sizeof written);
  return written;
}

int TcpEndpoint::port() const {
  return static_cast<int>(number_in(text.substr(text.find(':') + 1), 16));
}

std::vector<TcpSocket> parse_tcp_table(std::string_view table) {
  std::vector<TcpSocket> sockets;
  for (const std::string_view line : split(table, "\n")) {
    const std::vector<std::string_view> fields = split(line);
    if (fields.size() <= kInode || fields[0] == "sl") continue;  // "sl" begins the heading.
    sockets.push_back({.local = {fields[kLocal]},
                       .remote = {fields[kRemote]},
                       .state = number_in(fields[kState], 16),
                       .retransmissions = number_in(fields[kRetransmissions], 16),
                       .probes = number_in(fields[kProbes], 10),
                       .inode = number_in(fields[kInode], 10)});
  }
  return sockets;
}

}  // namespace hvdrun::agent
